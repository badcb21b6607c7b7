apiVersion: apps/v1
kind: Deployment
metadata:
  name: numaledger-fleet
  namespace: numaledger
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: numaledger-fleet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: numaledger-fleet}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8642"}
    spec:
      serviceAccountName: numaledger-fleet
      nodeSelector: {kubernetes.io/os: linux}
      enableServiceLinks: false # A Service named numaledger would set NUMALEDGER_* variables.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: numaledger:0.1.0
          args:
            - fleet
            - collect
            - --discover=numaledger
            - --token-file=/var/run/numaledger/token
            - --metrics=0.0.0.0:8642
          env:
            - {name: NUMALEDGER_INTERVAL, value: "60"}
            # You make this Secret. As a variable, the URL's password is in no process listing.
            - name: NUMALEDGER_DATABASE
              valueFrom: {secretKeyRef: {name: numaledger-fleet, key: url}}
          ports:
            - {name: metrics, containerPort: 8642}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 1Gi}
          livenessProbe:
            tcpSocket: {port: metrics}
            initialDelaySeconds: 30
            periodSeconds: 30
          volumeMounts:
            - {name: token, mountPath: /var/run/numaledger, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        # For the nodes. The API server does not accept it, and the kubelet renews it.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: numaledger, expirationSeconds: 600, path: token}
        - name: scratch
          emptyDir: {sizeLimit: 600Mi} # Answers that wait to be checked take at most 512 MiB.
