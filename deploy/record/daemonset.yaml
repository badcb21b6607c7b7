apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: numaledger
  namespace: numaledger
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: numaledger}
  template:
    metadata:
      labels: {app.kubernetes.io/name: numaledger}
      annotations: {kubectl.kubernetes.io/default-container: server}
    spec:
      serviceAccountName: numaledger
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      enableServiceLinks: false  # A Service named numaledger would set NUMALEDGER_* variables.
      securityContext:
        runAsUser: 0  # Root owns the kubelet's checkpoint and the NRI socket.
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: private-folder
          image: numaledger:0.1.0
          command: [chmod, "0700", /var/lib/numaledger]
          securityContext: &powerless
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - &ledger {name: ledger, mountPath: /var/lib/numaledger}
        # The kubelet copies a termination message into the pod's status, where the fleet's
        # collector reads it. No other node can write there, and the key never leaves this one.
        - name: certificate
          image: numaledger:0.1.0
          args:
            - fleet
            - certificate
            - --tls-name=$(POD_IP)
            - --tls-name=localhost
            - --tls-name=127.0.0.1
            - --output=/dev/termination-log
          env:
            - &db {name: NUMALEDGER_DB, value: /var/lib/numaledger/node.db}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          securityContext: *powerless
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 192Mi}
          volumeMounts:
            - *ledger
      containers:
        - name: agent
          image: numaledger:0.1.0
          args: [agent]
          env:
            - *db
            - &node {name: NUMALEDGER_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NUMALEDGER_CGROUP_ROOT, value: /host/cgroup}
            - {name: NUMALEDGER_KUBELET_DIR, value: /host/kubelet}
          securityContext: *powerless
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 384Mi}  # No CPU limit: containers wait for the agent to start.
          livenessProbe:
            exec: {command: [numaledger, agent-alive]}
            initialDelaySeconds: 60
            periodSeconds: 60
            timeoutSeconds: 30
          volumeMounts:
            - *ledger
            - {name: cgroups, mountPath: /host/cgroup, readOnly: true}
            # The whole folder, since the kubelet replaces its checkpoint by renaming.
            - name: kubelet
              mountPath: /host/kubelet
              readOnly: true
              mountPropagation: HostToContainer
        - name: server
          image: numaledger:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:8640
            - --tls-cert=/var/lib/numaledger/node.db.crt
            - --tls-key=/var/lib/numaledger/node.db.crt.key
            - --cluster-sign-in
          env:
            - *db
            - *node
          ports:
            - {name: https, containerPort: 8640}
          securityContext: *powerless
          resources:
            requests: {cpu: 20m, memory: 192Mi}
            limits: {cpu: "1", memory: 512Mi}
          startupProbe:
            httpGet: &alive {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            httpGet: *alive
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 10
          volumeMounts:
            - *ledger
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: ledger
          hostPath: {path: /var/lib/numaledger, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: scratch
          emptyDir: {}
