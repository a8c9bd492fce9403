apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  warren.conf: |
    cluster_formation.peer_discovery_backend = k8s
    cluster_formation.target_cluster_size_hint = {{ min .Values.replicas 3 }}
    {{- .Values.config | nindent 4 }}
