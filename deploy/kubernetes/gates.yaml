# A StatefulSet, so that a gate that is killed comes back to its own journal and leases.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: linegate-gate
spec:
  replicas: 3
  serviceName: linegate-gates
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: linegate-gate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: linegate-gate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 130
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: linegate-gate}
      containers:
        - name: gate
          image: linegate
          args: [serve, /etc/linegate/gate.yaml]
          envFrom:
            - secretRef: {name: linegate}
          ports:
            - {name: api, containerPort: 8080}
            - {name: admin, containerPort: 8081}
            - {name: nodes, containerPort: 8082}
          # /healthz does not depend on the database, so an outage of that takes no gate out of service.
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the listener at once, so first let the Service stop sending to it.
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/linegate, readOnly: true}
            - {name: state, mountPath: /var/lib/linegate}
      volumes:
        - name: config
          configMap: {name: linegate-gate}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: linegate
spec:
  selector: {app.kubernetes.io/name: linegate-gate}
  ports:
    - {name: api, port: 8080, targetPort: api}
---
# Gives each gate a name, which nodes dial and Prometheus scrapes.
apiVersion: v1
kind: Service
metadata:
  name: linegate-gates
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: linegate-gate}
  ports:
    - {name: admin, port: 8081, targetPort: admin}
    - {name: nodes, port: 8082, targetPort: nodes}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linegate-gate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: linegate-gate}
