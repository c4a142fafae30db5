package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/process"
)

// The statuses that env and the shells use.
const (
	statusNotStarted    = 125
	statusNotExecutable = 126
	statusNotFound      = 127
)

var endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

func runCommand() *cobra.Command {
	var options sandbox.Options
	cmd := wrapper("run", "Run a command in a fresh sandbox, and exit with its status", &options,
		func(ctx context.Context) (*sandbox.Toolbox, func(), error) {
			started, err := sandbox.Start(ctx, options)
			if err != nil {
				return nil, nil, err
			}
			stopControl, err := serveControl(&session{sandbox: started}, "")
			if err != nil {
				started.Stop()
				return nil, nil, err
			}
			return started.Toolbox, func() {
				stopControl()
				if err := started.Err(); err != nil {
					fmt.Fprintln(options.Progress, "Warning: the sandbox broke while the command ran:", err)
				}
				started.Stop()
			}, nil
		})
	addSandboxFlags(cmd, &options)
	return cmd
}

func toolCommand() *cobra.Command {
	var options sandbox.Options
	cmd := wrapper("tool", "Run a command with Terraform and the provider, but no servers", &options,
		func(ctx context.Context) (*sandbox.Toolbox, func(), error) {
			dir, group, err := process.NewScratchGroup()
			if err != nil {
				return nil, nil, err
			}
			toolbox, err := sandbox.NewToolbox(ctx, dir, options)
			if err != nil {
				group.Close()
			}
			return toolbox, group.Close, err
		})
	addTerraformFlags(cmd, &options)
	return cmd
}

// wrapper returns a subcommand that runs the user's command in the toolbox that open gives.
func wrapper(name, short string, options *sandbox.Options, open func(context.Context) (*sandbox.Toolbox, func(), error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name + " [flags] -- COMMAND...",
		Short: short,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return exitError{statusNotStarted, fmt.Errorf("name a command, as in: joiner-sandbox %s -- terraform version", name)}
			}
			if err := complete(options, cmd); err != nil {
				return exitError{statusNotStarted, err}
			}
			signals := make(chan os.Signal, 8)
			signal.Notify(signals, endingSignals...)
			opening, opened := signal.NotifyContext(cmd.Context(), endingSignals...)
			toolbox, closeAll, err := open(opening)
			opened()
			if err == nil {
				defer closeAll()
			}
			select {
			case early := <-signals:
				return exitError{status: 128 + int(early.(syscall.Signal))}
			default:
			}
			if err != nil {
				return exitError{statusNotStarted, err}
			}
			return supervise(toolbox.Cmd(cmd.Context(), args[0], args[1:]...), signals)
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{statusNotStarted, err} })
	return cmd
}

// supervise runs the user's command, passes signals on to it, and returns its status.
//
// On a terminal the command shares our process group, so that job control works. Elsewhere it gets a group
// of its own, and whatever it leaves running there is ended with it.
func supervise(child *exec.Cmd, signals <-chan os.Signal) error {
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	terminal, err := os.Open("/dev/tty")
	ownGroup := err != nil
	defer terminal.Close()
	var target int
	if ownGroup {
		leash, err := process.NewLeash()
		if err != nil {
			return exitError{statusNotStarted, err}
		}
		defer leash.Close()
		leash.Attach(child)
		target = -leash.ID()
	}
	if err := child.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{statusNotFound, err}
	} else if err != nil {
		return exitError{statusNotExecutable, err}
	}
	if !ownGroup {
		target = child.Process.Pid
		if release, err := process.Tether(target); err == nil {
			defer release()
		}
	}
	done := make(chan error, 1)
	go func() { done <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			switch {
			case received == syscall.SIGTERM:
				// Not to the group: Terraform needs its providers alive to stop cleanly.
				_ = child.Process.Signal(received)
			case !ownGroup && received != syscall.SIGHUP && inForeground(terminal):
				// The terminal has told the command already, and a second interrupt makes Terraform abandon its state.
			default:
				_ = syscall.Kill(target, received.(syscall.Signal))
			}
		case err := <-done:
			if child.ProcessState == nil {
				return err
			}
			return exitError{status: process.ExitCode(child.ProcessState)}
		}
	}
}

func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
