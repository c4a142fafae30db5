// Package upgrade installs a past release in the sandbox, and moves its state and cluster to this checkout.
package upgrade
