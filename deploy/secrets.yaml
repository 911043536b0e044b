# The secrets that the pod needs. Fill in a copy, or make them with your own tools: the daemon
# refuses to start with these empty values.
apiVersion: v1
kind: Secret
metadata:
  name: agentd-token
  namespace: agentd
stringData:
  token: "" # openssl rand -hex 32
---
# For *.sandboxes.agentd.svc.
apiVersion: v1
kind: Secret
metadata:
  name: agentd-tls
  namespace: agentd
type: kubernetes.io/tls
stringData:
  tls.crt: ""
  tls.key: ""
---
# The daemon's variables. Agents get none of the store's credentials. Add AWS_ENDPOINT_URL for
# another server than Amazon's, and your model provider's key, such as ANTHROPIC_API_KEY.
apiVersion: v1
kind: Secret
metadata:
  name: agentd-environment
  namespace: agentd
stringData:
  AWS_ACCESS_KEY_ID: ""
  AWS_SECRET_ACCESS_KEY: ""
  AWS_REGION: us-east-1
