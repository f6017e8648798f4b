#!/bin/sh
# Deletes the unfinished objects that the elastic plugins launched, so that the stock plugins start those tasks again
# as SYSTEM retries. Run it while propeller is stopped. Its arguments go to kubectl, such as --context=staging.
set -eu

# shellcheck disable=SC2016 # the variables are the template's
unfinished='{{range .items}}{{$open := false}}
{{- with .metadata.annotations}}{{$open = and (index . "status.flyte-elastic/terms") (not (index . "status.flyte-elastic/verdict"))}}{{end}}
{{- with .status}}{{range .conditions}}{{if eq .type "FlyteVerdict"}}{{$open = false}}{{end}}{{end}}{{end}}
{{- if $open}}{{.metadata.namespace}} {{.metadata.name}}{{"\n"}}{{end}}{{end}}'

for kind in $(kubectl "$@" api-resources --api-group=kubeflow.org -o name | grep -E '^(pytorch|mpi)jobs\.') pods; do
	objects=$(kubectl "$@" get "$kind" --all-namespaces -o go-template="$unfinished")
	echo "$objects" | while read -r namespace name; do
		[ -n "$name" ] || continue
		# Only propeller would remove Flyte's finalizer.
		kubectl "$@" patch "$kind/$name" --namespace "$namespace" --type merge --patch '{"metadata":{"finalizers":null}}' >/dev/null
		kubectl "$@" delete "$kind/$name" --namespace "$namespace"
	done
done
