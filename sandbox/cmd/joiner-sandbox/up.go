package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"joiner.dev/joiner/sandbox"
)

// serve tells up how starting went through its first extra file: readyWord, or the reason for failing.
const (
	readyDescriptor = 3
	readyWord       = "ready"
)

func upCommand() *cobra.Command {
	var options sandbox.Options
	var name string
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a sandbox that stays up until `down`",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := complete(&options, cmd); err != nil {
				return err
			}
			record, err := recordPath(name)
			if err != nil {
				return err
			}
			// Installing here shows its progress on the user's terminal.
			if _, _, err := install(cmd.Context(), options); err != nil {
				return err
			}
			if err := detach(record + ".log"); err != nil {
				return err
			}
			named := ""
			if name != defaultName {
				named = " --name " + name
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The sandbox is up.\n  Work in it:    eval \"$(%[1]s env%[2]s)\"\n  Take it down:  %[1]s down%[2]s\n", os.Args[0], named)
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", defaultName, "a name, to tell several sandboxes apart")
	addSandboxFlags(cmd, &options)
	return cmd
}

// detach runs `serve` with this command's flags in a session of its own, and waits until it is ready.
func detach(logPath string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	answer, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	args := slices.Clone(os.Args[1:])
	args[slices.Index(args, "up")] = "serve"
	server := exec.Command(self, args...)
	server.Stdout, server.Stderr, server.ExtraFiles = log, log, []*os.File{writer}
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(server.Start(), writer.Close()); err != nil {
		return err
	}
	switch said, _ := io.ReadAll(answer); string(said) {
	case readyWord:
		return nil
	case "":
		return fmt.Errorf("the sandbox ended as it started; see %s", logPath)
	default:
		return errors.New(string(said))
	}
}

func serveCommand() *cobra.Command {
	var options sandbox.Options
	var name string
	cmd := &cobra.Command{
		Use:    "serve",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			syscall.CloseOnExec(readyDescriptor)
			answer := os.NewFile(readyDescriptor, "answer")
			err := serve(cmd, name, options, answer)
			if err != nil {
				fmt.Fprint(answer, err)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&name, "name", defaultName, "")
	addSandboxFlags(cmd, &options)
	return cmd
}

func serve(cmd *cobra.Command, name string, options sandbox.Options, answer io.WriteCloser) error {
	record, err := recordPath(name)
	if err := errors.Join(err, complete(&options, cmd)); err != nil {
		return err
	}
	lock := flock.New(record + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("a sandbox called %q is already up; take it down, or give this one another --name", name)
	}
	defer lock.Close()
	ctx, stop := signal.NotifyContext(cmd.Context(), endingSignals...)
	defer stop()
	started, err := sandbox.Start(ctx, options)
	if err != nil {
		return err
	}
	down := func() {
		_ = os.Remove(record)
		started.Stop()
		_ = lock.Unlock()
		stop()
	}
	closeControl, err := serveControl(&session{sandbox: started, name: name, down: down}, record)
	if err != nil {
		down()
		return err
	}
	// This fails if the user gave up waiting, and then the sandbox should not stay.
	if _, err = io.WriteString(answer, readyWord); err == nil {
		_ = answer.Close()
		<-ctx.Done()
	}
	started.Stop()
	closeControl()
	return err
}
