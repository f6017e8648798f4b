package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// processes are the cluster's programs, by name. Each runs in the state folder, and has a log.
type processes struct {
	home    folders
	mutex   sync.Mutex
	running map[string]*process
}

type process struct {
	*exec.Cmd
	done chan struct{}
}

// LogFile returns the path of a program's log.
func (p *processes) LogFile(program string) string {
	return filepath.Join(p.home.logs(), program+".log")
}

// start takes a program's name or its path, and replaces one of that name if it is running.
func (p *processes) start(path string, args ...string) error {
	program := filepath.Base(path)
	p.Kill(program)
	log, err := os.OpenFile(p.LogFile(program), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	started := &process{Cmd: exec.Command(path, args...), done: make(chan struct{})} //nolint:noctx // it ends with the sandbox
	started.Dir, started.Stdout, started.Stderr = p.home.state(""), log, log
	if err := errors.Join(started.Start(), log.Close()); err != nil {
		return fmt.Errorf("starting %s: %w", program, err)
	}
	go func() {
		_ = started.Wait() // died reports it
		close(started.done)
	}()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.running == nil {
		p.running = map[string]*process{}
	}
	p.running[program] = started
	return nil
}

// Kill ends a program without warning, as a crash would.
func (p *processes) Kill(program string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if running := p.running[program]; running != nil {
		_ = running.Process.Kill() // it may have ended already
		<-running.done
		delete(p.running, program)
	}
}

// died returns an error if a program has ended by itself.
func (p *processes) died() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for program, running := range p.running {
		select {
		case <-running.done:
			delete(p.running, program)
			log, _ := os.ReadFile(p.LogFile(program))
			return fmt.Errorf("%s ended with %s:\n%s", program, running.ProcessState, log[max(0, len(log)-1500):])
		default:
		}
	}
	return nil
}
