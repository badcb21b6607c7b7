apiVersion: v1
kind: ServiceAccount
metadata:
  name: numaledger-scheduler
  namespace: numaledger
---
# What any kube-scheduler has, which covers the extender's reading and binding of pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numaledger-kube-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: numaledger-scheduler, namespace: numaledger}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numaledger-volume-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: numaledger-scheduler, namespace: numaledger}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: numaledger-scheduler
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - {kind: ServiceAccount, name: numaledger-scheduler, namespace: numaledger}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numaledger-scheduler
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  - apiGroups: [scheduler.numaledger]
    resources: [vetosets]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numaledger-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: numaledger-scheduler}
subjects:
  - {kind: ServiceAccount, name: numaledger-scheduler, namespace: numaledger}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: numaledger-scheduler
  namespace: numaledger
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [numaledger-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: numaledger-scheduler
  namespace: numaledger
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: numaledger-scheduler}
subjects:
  - {kind: ServiceAccount, name: numaledger-scheduler, namespace: numaledger}
