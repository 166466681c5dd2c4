# One node on each MIG slice. NVIDIA's device plugin offers slices under these names with the strategy "mixed".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: linegate-node
spec:
  replicas: 2
  progressDeadlineSeconds: 2400
  strategy:
    # There may be no spare slice for a new pod until an old one has gone.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: linegate-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: linegate-node}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a node tells the gates itself, so it needs no preStop.
      terminationGracePeriodSeconds: 320
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: node
          image: linegate-node
          args: [node, /etc/linegate/node.yaml]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: NODE_KEY
              valueFrom:
                secretKeyRef: {name: linegate, key: NODE_KEY}
          ports:
            - {name: node, containerPort: 8090}
          # /healthz is 200 once the engine is warm. A node restarts its own engine, so liveness asks only for the port.
          readinessProbe:
            httpGet: {path: /healthz, port: node}
            periodSeconds: 5
          livenessProbe:
            tcpSocket: {port: node}
            initialDelaySeconds: 30
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 48Gi}
            limits: {memory: 48Gi, nvidia.com/mig-3g.40gb: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/linegate, readOnly: true}
            - {name: models, mountPath: /var/lib/linegate}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: config
          configMap: {name: linegate-node}
        - name: models
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linegate-node
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: linegate-node}
