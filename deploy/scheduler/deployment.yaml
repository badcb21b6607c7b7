apiVersion: apps/v1
kind: Deployment
metadata:
  name: numaledger-scheduler
  namespace: numaledger
spec:
  replicas: 2  # One leads. The other's extender follows the cluster too, ready to take over.
  selector:
    matchLabels: {app.kubernetes.io/name: numaledger-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: numaledger-scheduler}
    spec:
      serviceAccountName: numaledger-scheduler
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: numaledger-scheduler}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # It answers kube-scheduler on the pod's loopback, which nothing else can reach. As a
        # sidecar it starts first and ends last: kube-scheduler alone would bind every waiting pod.
        - name: extender
          restartPolicy: Always
          image: numaledger:0.1.0
          args: [scheduler, --listen=127.0.0.1:8641, --status-listen=0.0.0.0:8642]
          ports:
            - {name: status, containerPort: 8642}
          securityContext: &powerless
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {port: status, path: /startupz}
            periodSeconds: 2
            failureThreshold: 300
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {port: status, path: /healthz}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {port: status, path: /readyz}
            timeoutSeconds: 10
      containers:
        - name: kube-scheduler
          image: kube-scheduler:v1.34.3  # Name your control plane's own in your kustomization.
          command:
            - kube-scheduler
            - --config=/etc/numaledger/config.yaml
            # A new report wakes no waiting pod, and by default one would wait for five minutes.
            - --pod-max-in-unschedulable-pods-duration=15s
          securityContext: *powerless
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 10259, path: /healthz}
            initialDelaySeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/numaledger, readOnly: true}
      volumes:
        - name: config
          configMap: {name: numaledger-scheduler-config}
