#!/bin/sh
# Deletes the unfinished objects that the elastic plugins launched, so that the stock plugins start those tasks again
# as SYSTEM retries. Run it while propeller is stopped. Its arguments go to kubectl, such as --context=staging.
set -eu

# shellcheck disable=SC2016 # the variables are the template's
unfinished='{{range .items}}{{$open := false}}
{{- with .metadata.annotations}}{{$open = and (index . "status.flyte-elastic/terms") (not (index . "status.flyte-elastic/verdict"))}}{{end}}
{{- with .status}}{{range .conditions}}{{if eq .type "FlyteVerdict"}}{{$open = false}}{{end}}{{end}}{{end}}
{{- if $open}}{{.metadata.namespace}} {{.metadata.name}}{{"\n"}}{{end}}{{end}}'
# shellcheck disable=SC2016 # and this is the patch's
release='{"metadata":{"$deleteFromPrimitiveList/finalizers":["kueue.x-k8s.io/managed"]}}'

for kind in $(kubectl "$@" api-resources --api-group=kubeflow.org -o name | grep -E '^(pytorch|mpi)jobs\.') podtemplates pods; do
	objects=$(kubectl "$@" get "$kind" --all-namespaces -o go-template="$unfinished")
	echo "$objects" | while read -r namespace name; do
		[ -n "$name" ] || continue
		# Only propeller would remove Flyte's finalizer.
		kubectl "$@" patch "$kind/$name" --namespace "$namespace" --type merge --patch '{"metadata":{"finalizers":null}}' >/dev/null
		kubectl "$@" delete "$kind/$name" --namespace "$namespace"
		[ "$kind" = podtemplates ] || continue
		# Nor would anything else have Kueue let go of these.
		for pod in $(kubectl "$@" get pods --namespace "$namespace" --selector "training.kubeflow.org/job-name=$name,kueue.x-k8s.io/pod-group-name" -o name); do
			kubectl "$@" patch "$pod" --namespace "$namespace" --patch "$release" >/dev/null || true # it may be gone
		done
	done
done
