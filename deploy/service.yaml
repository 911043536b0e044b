# Gives each ready pod the name HOSTNAME.sandboxes.agentd.svc, so that one wildcard certificate fits all.
# It balances nothing: a call must reach the pod that holds the session.
apiVersion: v1
kind: Service
metadata:
  name: sandboxes
  namespace: agentd
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: agentd
  ports:
    - name: grpc
      port: 7000
