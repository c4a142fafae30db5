package install

import (
	"context"
	"errors"
	"time"

	"joiner.dev/joiner/internal/nodesync"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/snapshot/survey"
)

// joinPatience is how long a switch to observe mode waits for the nodes that were booting.
const joinPatience = 5 * time.Minute

func (c *Cluster) nodeClient() (nodesync.Client, error) {
	direct, err := survey.Connect(c.Config)
	return nodesync.Client{Reader: direct, Writer: direct}, err
}

// undoMoves follows the end of a controller, which may have been killed in the middle of a move. It also takes back
// what steering has written.
func (c *Cluster) undoMoves(ctx context.Context, drains bool) error {
	nodes, err := c.nodeClient()
	if err != nil {
		return err
	}
	return c.await(ctx, func() (string, error) {
		return "", errors.Join(nodes.Undo(ctx, drains), nodes.UnannotatePods(ctx))
	})
}

// standDown stops a controller that an observer is to follow, and finishes what an observer cannot: it leaves no node
// tainted, and none that has joined unregistered.
func (c *Cluster) standDown(ctx context.Context, active Controller) error {
	if err := c.stopController(ctx, active.Namespace); err != nil {
		return err
	}
	nodes, err := c.nodeClient()
	if err != nil {
		return err
	}
	if err := c.undoMoves(ctx, true); err != nil {
		return err
	}
	return c.await(ctx, func() (string, error) {
		booting, err := nodes.RegisterJoined(ctx, time.Now().Add(-joinPatience))
		if len(booting) == 0 {
			return "", err
		}
		return "the nodes of " + phrase.Some(booting) + " to join", err
	})
}
