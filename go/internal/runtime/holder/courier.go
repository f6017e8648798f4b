package holder

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
)

// maxTries comes on top of those that the blob store's own client makes.
const maxTries = 3

// errand is a line to a courier.
type errand struct {
	Do  errandVerb `json:"do"`
	URL string     `json:"url"`
	// Size is that of the bytes which follow.
	Size int64 `json:"size,omitempty"`
}

type errandVerb string

const (
	listFiles errandVerb = "list"
	putFile   errandVerb = "put"
	// getFile is answered with the size, and then the bytes.
	getFile     errandVerb = "get"
	removeFiles errandVerb = "remove"
)

type receipt struct {
	refusable
	Paths []string `json:"paths"`
	Size  int64    `json:"size"`
}

// couriers are forks of the launcher. They reach the blob store with the task's own clients and credentials.
type couriers struct {
	wanted  chan<- struct{}
	arrived chan *line
	shelf   *shelf

	mutex sync.Mutex
	// idle ones are dismissed when their timers fire, since they take the task's memory.
	idle map[*line]*time.Timer
}

func newCouriers(wanted chan<- struct{}, shelf *shelf) *couriers {
	return &couriers{wanted: wanted, shelf: shelf, arrived: make(chan *line), idle: map[*line]*time.Timer{}}
}

func (c *couriers) arrive(courier *line) {
	courier.patience = timing.BlobStore
	select {
	case c.arrived <- courier:
	case <-time.After(timing.CourierIdle):
		courier.hangUp()
	}
}

// with runs errands. A courier that has failed may be in the middle of a file, and is not used again.
func (c *couriers) with(ctx context.Context, run func(*line) error) error {
	courier, err := c.hire(ctx)
	if err != nil {
		return err
	}
	if err := run(courier); err != nil {
		courier.hangUp()
		return err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.idle[courier] = time.AfterFunc(timing.CourierIdle, courier.hangUp)
	return nil
}

// persistently is for errands on which more depends than some seconds.
func (c *couriers) persistently(ctx context.Context, run func(*line) error) error {
	err := c.with(ctx, run)
	for try := 1; try < maxTries && err != nil && !errors.Is(err, errDamaged); try++ {
		time.Sleep(timing.BlobStoreRetry)
		err = c.with(ctx, run)
	}
	return err
}

func (c *couriers) takeIdle() *line {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for courier, dismissal := range c.idle {
		if delete(c.idle, courier); dismissal.Stop() {
			return courier
		}
	}
	return nil
}

func (c *couriers) hire(ctx context.Context) (*line, error) {
	if courier := c.takeIdle(); courier != nil {
		return courier, nil
	}
	if !c.shelf.memory().HasRoomForCourier() {
		return nil, errors.New("the pod has no memory to spare for a process that reaches it")
	}
	ctx, cancel := context.WithTimeout(ctx, timing.Silence)
	defer cancel()
	for wanted := c.wanted; ; wanted = nil {
		select {
		case wanted <- struct{}{}:
		case courier := <-c.arrived:
			return courier, nil
		case <-ctx.Done():
			return nil, errors.New("the launcher has started no process to reach it")
		}
	}
}
