// Package instancetype predicts what an EC2 instance type becomes as a node, and at what price it is offered.
// It makes no network calls and does not use the AWS SDK.
//
// A Catalog holds the facts about a region's types. Applying an EC2NodeClass to one type gives
// the node's capacity, allocatable and volume slots. A Resolver joins a catalog, a class and prices into the
// instance types and offerings that the engine chooses from. The controller feeds the Resolver from an account,
// and Offline feeds it from a catalog alone, so both use the same arithmetic.
//
// To refresh the built-in catalog from an AWS account, run this from the repository root:
//
//	go run ./internal/ec2/internal/refresh -o internal/instancetype/table.csv
package instancetype
