#!/bin/sh
# Runs every fuzz target for the given time. Go takes only one at a time.
set -eu

grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z]*' go config | while IFS=: read -r file declaration; do
	go test "./$(dirname "$file")" -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "$1" -fuzzminimizetime 1s
done
