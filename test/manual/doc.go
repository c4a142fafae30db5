// Package manual holds the tests that keep the README, docs/ and contributing/ true to the tree.
package manual
