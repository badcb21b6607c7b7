# When an ignorable extender refuses to bind a pod, kube-scheduler binds it anyway. So the extender
# first writes `UID: "NODE: reason"` here, and the policy below denies that one binding.
apiVersion: v1
kind: ConfigMap
metadata:
  name: numaledger-vetoes
  namespace: numaledger
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: numaledger-vetoes
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/binding]
        operations: [CREATE]
  matchConditions:
    - name: our-scheduler
      expression: request.userInfo.username == "system:serviceaccount:numaledger:numaledger-scheduler"
  variables:
    - name: veto
      expression: params.?data[?object.metadata.?uid.orValue("")].orValue("")
  validations:
    - expression: '!variables.veto.startsWith(object.target.name + ": ")'
      messageExpression: variables.veto
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: numaledger-vetoes
spec:
  policyName: numaledger-vetoes
  paramRef: {name: numaledger-vetoes, namespace: numaledger, parameterNotFoundAction: Allow}
  validationActions: [Deny]
