{{- $labels := dict "app.kubernetes.io/name" "warren" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- $secret := required "set secret to a Secret with the keys username, password and cookie" .Values.secret | quote }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}-nodes
  replicas: {{ .Values.replicas }}
  # No node is ready until a majority has started.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ $labels }} }}
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {{ $labels }} }}
      containers:
        - name: warren
          image: {{ required "set image to one that is built from the Dockerfile" .Values.image | quote }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: WARREN_NODE_NAME
              value: warren@$(POD_NAME).{{ .Release.Name }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
            - name: WARREN_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
            - name: WARREN_DEFAULT_USER
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: username}}
            - name: WARREN_DEFAULT_PASS
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: password}}
            - name: RABBITMQ_ERLANG_COOKIE
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: cookie}}
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: http, containerPort: 15672}
            - {name: prometheus, containerPort: 15692}
            - {name: cluster, containerPort: 25672}
          startupProbe: {httpGet: {path: /livez, port: 15692}, periodSeconds: 2, failureThreshold: 900}
          livenessProbe: {httpGet: {path: /livez, port: 15692}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: 15692}, periodSeconds: 2, timeoutSeconds: 5}
          lifecycle:
            preStop:
              exec:
                # It first waits a while for any replica that the last restart has left behind.
                command: [sh, -c, "rabbitmq-upgrade -t 120 await_online_quorum_plus_one; warren cluster drain --timeout 2m"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/warren}
            - {name: config, mountPath: /etc/warren}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.storage.size | quote }}}}
