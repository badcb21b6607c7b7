# RBAC cannot say "only its own node". A pod's token names its node, so admission can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: numaledger-own-node
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [nodes/status]
        operations: [UPDATE]
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: an-agent-on-a-node
      expression: >-
        request.userInfo.username == "system:serviceaccount:numaledger:numaledger"
        && has(request.userInfo.extra)
        && "authentication.kubernetes.io/node-name" in request.userInfo.extra
  validations:
    - expression: >-
        object.metadata.name in request.userInfo.extra["authentication.kubernetes.io/node-name"]
      message: a numaledger agent may write only about its own node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: numaledger-own-node
spec:
  policyName: numaledger-own-node
  validationActions: [Deny]
