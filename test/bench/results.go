package main

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// kept points to all of a trial that the figures are made from.
func (t *trial) kept() any {
	return &struct {
		Began, ReleasedAt, LastEventAt *time.Time
		Faults                         *[]time.Time
		Steps, Measures                *[]training.Step
		UserRetries                    *int
		Memory, Cores                  *float64
		Runtime                        *[]runtimeUsage
	}{&t.began, &t.releasedAt, &t.lastEventAt, &t.faults, &t.steps, &t.measures, &t.userRetries, &t.memory, &t.cores, &t.runtime}
}

// once lets a benchmark that was cut off go on where it was.
func once(name string, run func() (*trial, error)) (*trial, error) {
	if *results == "" {
		return run()
	}
	file, earlier := filepath.Join(*results, url.PathEscape(name)+".json"), &trial{}
	if content, err := os.ReadFile(file); err == nil && json.Unmarshal(content, earlier.kept()) == nil {
		return earlier, nil
	}
	t, err := run()
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(t.kept())
	if err != nil {
		return nil, err
	}
	return t, os.WriteFile(file, content, 0o644)
}
