package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

func interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// confirm asks a question at the terminal. Where nobody can answer, the error says what to do instead.
func (c *cli) confirm(ctx context.Context, question, instead string) error {
	if !interactive() {
		return errors.New("nothing was changed; " + instead)
	}
	fmt.Fprintf(c.notes, "%s [y/N] ", question)
	answer, err := interruptible(ctx, func() ([]byte, error) { return bufio.NewReader(os.Stdin).ReadBytes('\n') })
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if said := strings.ToLower(strings.TrimSpace(string(answer))); said != "y" && said != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// askHidden reads a line that the terminal does not echo.
func (c *cli) askHidden(ctx context.Context, prompt string) ([]byte, error) {
	input := int(os.Stdin.Fd())
	state, err := term.GetState(input)
	if err != nil {
		return nil, err
	}
	fmt.Fprint(c.notes, prompt)
	value, err := interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(input) })
	fmt.Fprintln(c.notes)
	return value, errors.Join(err, term.Restore(input, state)) // An interrupted read would leave the echo off.
}

// interruptible abandons a read when ctx ends. The process is about to exit then.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	type result struct {
		data []byte
		err  error
	}
	done := make(chan result, 1)
	go func() {
		data, err := read()
		done <- result{data, err}
	}()
	select {
	case r := <-done:
		return r.data, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
