apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app.kubernetes.io/name: warren, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
  ports:
    - {name: amqp, port: 5672}
    - {name: http, port: 15672}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-nodes
spec:
  clusterIP: None
  # Nodes must find each other before they are ready, and while they are drained.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: warren, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
  ports:
    - {name: cluster, port: 25672}
    - {name: prometheus, port: 15692}
