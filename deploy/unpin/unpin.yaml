apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: numaledger
  namespace: numaledger
spec:
  template:
    spec:
      initContainers:
        - name: unpin
          image: numaledger:0.1.0
          args: [unpin]
          env:
            - {name: NUMALEDGER_DB, value: /var/lib/numaledger/node.db}
            - {name: NUMALEDGER_CGROUP_ROOT, value: /host/cgroup}
            - {name: NUMALEDGER_KUBELET_DIR, value: /host/kubelet}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 384Mi}
          volumeMounts:
            - {name: ledger, mountPath: /var/lib/numaledger}
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
            - {name: cgroups, mountPath: /host/cgroup, readOnly: true}
            - name: kubelet
              mountPath: /host/kubelet
              readOnly: true
              mountPropagation: HostToContainer
      containers:
        - name: agent
          args: [agent]
