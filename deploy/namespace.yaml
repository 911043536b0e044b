# The namespace of the sandboxes. The API server refuses a pod in it that is not restricted.
apiVersion: v1
kind: Namespace
metadata:
  name: agentd
  labels:
    pod-security.kubernetes.io/enforce: restricted
