//go:build unix

package soak

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

const (
	instances = 4
	// survivor is the instance that is never killed or frozen, and so the one that is measured.
	survivor = 0

	killed = "instance killed"
	frozen = "instance frozen"
)

// A cluster is the instances, each a process, and the load balancer before them.
type cluster struct {
	t     *testing.T
	order order
	tally *tally
	// logged is given each line of each instance's log, and must not keep it.
	logged func(line []byte)
	// sleeper is a further instance, behind no balancer. It is frozen between its few calls, as a Lambda function is.
	sleeper *process

	recovering sync.WaitGroup
	mu         sync.Mutex
	serving    [instances]*process // nil while dead or frozen
	started    uint64
}

// A process is one life of an instance.
type process struct {
	place int
	url   string
	cmd   *exec.Cmd

	died    atomic.Pointer[time.Time]
	logging sync.WaitGroup
	printed []byte // the start of what is not a line of its log, such as a panic

	mu  sync.Mutex
	in  io.Writer
	out *bufio.Scanner
}

// newCluster starts only the sleeper.
func newCluster(t *testing.T, o order, tally *tally, logged func([]byte)) *cluster {
	c := &cluster{t: t, order: o, tally: tally, logged: logged}
	c.sleeper = assert.OK(c.launch(o))(t)
	c.sleeper.place = instances
	t.Cleanup(c.stop)
	return c
}

func (c *cluster) startAll() {
	for place := range instances {
		c.recovering.Go(func() { c.start(place, false) })
	}
	if c.recovering.Wait(); c.t.Failed() {
		c.t.FailNow()
	}
}

func (c *cluster) start(place int, faults bool) {
	c.mu.Lock()
	c.started++
	o := c.order
	o.Seed, o.Faults = o.Seed<<20+c.started, faults
	c.mu.Unlock()
	p, err := c.launch(o)
	if err != nil {
		c.t.Errorf("instance %d did not start: %v", place, err)
		return
	}
	p.place = place
	c.admit(p)
}

func (c *cluster) launch(o order) (*process, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary)
	cmd.Env = []string{orderVariable + "=" + string(wire.MustMarshal(o)), "AWS_EC2_METADATA_DISABLED=true", "GORACE=halt_on_error=1", "GOGC=400"}
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, in: in, out: bufio.NewScanner(out)}
	p.logging.Go(func() { c.readLog(p, log) })
	if !p.out.Scan() {
		p.logging.Wait()
		return nil, fmt.Errorf("it printed no URL, and ended with %w: %s", cmd.Wait(), p.printed)
	}
	p.url = p.out.Text()
	return p, nil
}

func (c *cluster) readLog(p *process, log io.Reader) {
	lines := bufio.NewScanner(log)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		line := lines.Bytes()
		if fault, ok := bytes.CutPrefix(line, []byte(injected)); ok {
			c.tally.add(string(fault))
			continue
		}
		if c.logged(line); !bytes.HasPrefix(line, []byte("{")) && len(p.printed) < 8000 {
			p.printed = append(append(p.printed, line...), '\n')
		}
	}
	if err := lines.Err(); err != nil {
		c.t.Errorf("reading a log: %v", err)
	}
}

// tell sends a line and waits for its answer, which is zero if the process has died.
func (p *process) tell(line string) (g gauge) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fmt.Fprintln(p.in, line); p.out.Scan() {
		_ = wire.Unmarshal(p.out.Bytes(), &g)
	}
	return g
}

func (c *cluster) admit(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serving[p.place] = p
}

// pick returns the first instance that serves, from a place on.
func (c *cluster) pick(place int) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.serving[place%instances] == nil {
		place++
	}
	return c.serving[place%instances]
}

// withdraw takes an instance out of service. It returns nil for the survivor, and for one that is out already.
func (c *cluster) withdraw(place int) (p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place != survivor && c.serving[place] != nil {
		p, c.serving[place] = c.serving[place], nil
		c.recovering.Add(1)
	}
	return p
}

// kill ends an instance with no warning, and starts another in its place.
func (c *cluster) kill(place int) bool {
	p := c.withdraw(place)
	if p == nil {
		return false
	}
	c.end(p)
	c.tally.add(killed)
	go func() {
		defer c.recovering.Done()
		c.start(place, true)
	}()
	return true
}

// freeze stops an instance for a while, with whatever locks, claims and connections it holds.
func (c *cluster) freeze(place int, length time.Duration) bool {
	p := c.withdraw(place)
	if p == nil {
		return false
	}
	_ = p.cmd.Process.Signal(syscall.SIGSTOP) // If it has died, end says so.
	c.tally.add(frozen)
	time.AfterFunc(length, func() {
		defer c.recovering.Done()
		_ = p.cmd.Process.Signal(syscall.SIGCONT)
		c.admit(p)
	})
	return true
}

func (c *cluster) end(p *process) {
	p.died.Store(new(time.Now()))
	_ = p.cmd.Process.Kill()
	p.logging.Wait()
	_ = p.cmd.Wait()
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL {
		c.t.Errorf("instance %d ended by itself, with %v:\n%s", p.place, p.cmd.ProcessState, p.printed)
	}
}

// tellAll waits until every instance serves, and tells each.
func (c *cluster) tellAll(line string) {
	c.recovering.Wait()
	for place := range instances {
		c.pick(place).tell(line)
	}
}

func (c *cluster) stop() {
	c.recovering.Wait()
	for place, p := range c.serving {
		if c.serving[place] = nil; p != nil {
			c.end(p)
		}
	}
	if c.sleeper.died.Load() == nil { // This may be the second stop.
		c.end(c.sleeper)
	}
}
