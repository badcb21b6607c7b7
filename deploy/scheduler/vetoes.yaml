# When an ignorable extender refuses to bind a pod, kube-scheduler binds it anyway. So the extender
# first writes a veto into a VetoSet, which it makes itself, and the policy denies that one binding.
# A ConfigMap would not do: an API server stops following those for good once no policy uses them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vetosets.scheduler.numaledger
spec:
  group: scheduler.numaledger
  scope: Cluster
  names: {kind: VetoSet, plural: vetosets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            vetoes:
              description: By pod UID. Any extender may lift one after `until`, a Unix time.
              type: object
              additionalProperties:
                type: object
                required: [node, reason]
                properties:
                  node: {type: string}
                  reason: {type: string}
                  until: {type: integer, default: 0}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: numaledger-vetoes
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: scheduler.numaledger/v1, kind: VetoSet}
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
    - name: uid
      expression: object.metadata.?uid.orValue("")
  validations:
    - expression: params.?vetoes[?variables.uid].?node.orValue("") != object.target.name
      messageExpression: string(params.vetoes[variables.uid].reason)
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: numaledger-vetoes
spec:
  policyName: numaledger-vetoes
  paramRef: {name: numaledger-vetoes, parameterNotFoundAction: Allow}
  validationActions: [Deny]
