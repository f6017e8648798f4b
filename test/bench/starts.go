package main

import (
	"context"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

// starts times both ends of a run with no fault.
func (b *bench) starts(ctx context.Context) error {
	all, err := b.inTurns("2:3, no fault", []contender{stock, ours, withoutOperator}, func(who contender, _ int) (*trial, error) {
		return b.try(ctx, who, training.Task{Min: 2, Max: 3, Steps: 2}, nil)
	})
	printTable(all, firstStep, column{"Last step to success, s", 1, (*trial).lastStepToSuccess})
	return err
}
