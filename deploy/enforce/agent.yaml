apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: numaledger
  namespace: numaledger
spec:
  template:
    spec:
      containers:
        - name: agent
          args: [agent, --enforce]
          volumeMounts:
            # NRI cannot lift a dedicated pod's own CFS quota, so the agent writes that one file.
            - {name: cgroups, mountPath: /host/cgroup, readOnly: false}
            # The folder, since the runtime makes a new socket each time it starts.
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
      volumes:
        - name: nri
          hostPath: {path: /var/run/nri, type: Directory}
