apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kueue-system
webhook: { port: 9444, certDir: {{.State}}/kueue-certificates }
metrics: { bindAddress: "0" }
leaderElection: { leaderElect: false }
featureGates: { VisibilityOnDemand: false }
integrations: { frameworks: [pod, kubeflow.org/pytorchjob] }
