package infra

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	cloud "joiner.dev/joiner/internal/ec2"
)

// ControllerAccess says what a controller may reach.
type ControllerAccess struct {
	Cluster string
	// ReadOnly keeps only what an observer needs, which is no node role, queue or instance profile.
	ReadOnly bool
	// NodeRoleARNs are the roles that instances may be given. None means the cluster's default node role.
	NodeRoleARNs []string
	// Queue is the name of the interruption queue, if there is one, and QueueKeyARN its KMS key.
	Queue, QueueKeyARN string
	// SSMParameterARNs are readable besides AWS's public parameters.
	SSMParameterARNs []string
	// InstanceProfiles lets the controller make a profile for each node class that names a role.
	InstanceProfiles bool
	// AdditionalPolicy is a document whose statements are added.
	AdditionalPolicy string
}

// The statements that an import reads its settings from.
const (
	sidPassRole       = "JoinerPassNodeRoles"
	sidQueue          = "JoinerReadInterruptions"
	sidQueueKey       = "JoinerDecryptInterruptions"
	sidParameters     = "JoinerReadImageParameters"
	sidCreateProfiles = "JoinerCreateProfiles"
)

// Documents returns the controller's policy, split so that each part fits in a managed policy.
func (a ControllerAccess) Documents(account Account) ([]string, error) {
	statements, err := withAdditional(a.statements(account), a.AdditionalPolicy)
	if err != nil {
		return nil, err
	}
	documents := pack(statements)
	for _, text := range documents {
		if size := utf8.RuneCountInString(text); size > maxManagedPolicy {
			return nil, fmt.Errorf("one statement of the controller's policy takes %d characters, and IAM allows a policy %d; "+
				"list fewer node roles or SSM parameters, or cover them with a wildcard", size, maxManagedPolicy)
		}
	}
	return documents, nil
}

// Document returns the controller's policy in one piece, however long.
func (a ControllerAccess) Document(account Account) (string, error) {
	statements, err := withAdditional(a.statements(account), a.AdditionalPolicy)
	return document(statements), err
}

// Actions lists the actions that Joiner's own statements allow.
func (a ControllerAccess) Actions() []string {
	var actions []string
	for _, s := range a.statements(Account{}) {
		actions = append(actions, s.Action...)
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}

func (a ControllerAccess) nodeRoles(account Account) values {
	if len(a.NodeRoleARNs) == 0 {
		return values{account.iam("role/" + NodeRoleName(a.Cluster))}
	}
	return slices.Sorted(slices.Values(a.NodeRoleARNs))
}

func publicParameters(account Account) string {
	return Account{Partition: account.Partition, Region: account.Region}.regional("ssm", "parameter/aws/service/*")
}

func allow(sid string, actions, resources values, when condition) statement {
	return statement{Sid: sid, Effect: "Allow", Action: actions, Resource: resources, Condition: when}
}

func (a ControllerAccess) statements(account Account) []statement {
	if a.ReadOnly {
		return a.readStatements(account)
	}
	passRole := allow(sidPassRole, values{"iam:PassRole"}, a.nodeRoles(account), condition{"StringEquals": {"iam:PassedToService": account.ec2Principals()}})
	statements := slices.Concat(a.instanceStatements(account), []statement{passRole}, a.readStatements(account))
	if a.Queue != "" {
		statements = append(statements, allow(sidQueue, values{"sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"}, values{account.regional("sqs", a.Queue)}, nil))
	}
	if a.QueueKeyARN != "" {
		statements = append(statements, allow(sidQueueKey, values{"kms:Decrypt"}, values{a.QueueKeyARN}, nil))
	}
	if a.InstanceProfiles {
		statements = append(statements, a.profileStatements(account)...)
	}
	return statements
}

// readStatements leave out the queue: to receive a message hides it from the controller that acts on it.
func (a ControllerAccess) readStatements(account Account) []statement {
	cluster := account.regional("eks", "cluster/"+a.Cluster)
	return []statement{
		allow("JoinerDescribeRegion", values{
			"ec2:DescribeCapacityReservations", "ec2:DescribeImages", "ec2:DescribeInstanceStatus", "ec2:DescribeInstanceTypeOfferings",
			"ec2:DescribeInstanceTypes", "ec2:DescribeInstances", "ec2:DescribeLaunchTemplates", "ec2:DescribeNetworkInterfaces",
			"ec2:DescribePlacementGroups", "ec2:DescribeSecurityGroups", "ec2:DescribeSpotPriceHistory", "ec2:DescribeSubnets",
		}, values{"*"}, condition{"StringEquals": {"aws:RequestedRegion": {account.Region}}}),
		allow(sidParameters, values{"ssm:GetParameter"}, append(values{publicParameters(account)}, slices.Sorted(slices.Values(a.SSMParameterARNs))...), nil),
		allow("JoinerReadPrices", values{"pricing:GetProducts"}, values{"*"}, nil),
		allow("JoinerDescribeCluster", values{"eks:DescribeCluster"}, values{cluster}, nil),
		allow("JoinerReadZonalShifts", values{"arc-zonal-shift:GetManagedResource"}, values{"*"},
			condition{"StringEquals": {"arc-zonal-shift:ResourceIdentifier": {cluster}}}),
	}
}

// instanceStatements let the controller launch only what carries its cluster's tags, and change only that.
func (a ControllerAccess) instanceStatements(account Account) []statement {
	ec2 := func(owner string, kinds ...string) (arns values) {
		for _, kind := range kinds {
			arns = append(arns, Account{account.Partition, account.Region, owner}.regional("ec2", kind+"/*"))
		}
		return arns
	}
	clusterTag := clusterTagPrefix + a.Cluster
	owned := condition{
		"StringEquals": {"aws:ResourceTag/" + clusterTag: {"owned"}},
		"StringLike":   {"aws:ResourceTag/" + nodePoolTag: {"*"}},
	}
	tagged := condition{
		"StringEquals": {"aws:RequestTag/" + clusterTag: {"owned"}, "aws:RequestTag/" + clusterNameTag: {a.Cluster}},
		"StringLike":   {"aws:RequestTag/" + nodePoolTag: {"*"}},
	}
	launch := values{"ec2:CreateFleet", "ec2:RunInstances"}
	// Subnets, groups and reservations can be shared from another account, so no ARN names one.
	made := ec2("*", "fleet", "instance", "launch-template", "network-interface", "spot-instances-request", "volume")
	return []statement{
		allow("JoinerLaunchWith", launch, append(ec2("", "image", "snapshot"), ec2("*", "capacity-reservation", "placement-group", "security-group", "subnet")...), nil),
		allow("JoinerLaunchFromOwnTemplates", launch, ec2("*", "launch-template"), owned),
		allow("JoinerCreateTagged", values{"ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:RunInstances"}, made, tagged),
		allow("JoinerTagAtCreation", values{"ec2:CreateTags"}, made,
			tagged.and(condition{"StringEquals": {"ec2:CreateAction": {"CreateFleet", "CreateLaunchTemplate", "RunInstances"}}})),
		allow("JoinerEditOwnTags", values{"ec2:CreateTags", "ec2:DeleteTags"}, ec2("*", "instance", "network-interface", "volume"), owned.and(condition{
			"ForAllValues:StringNotLike": {"aws:TagKeys": {clusterTagPrefix + "*", clusterNameTag, nodePoolTag, nodeClassTag}},
			// DeleteTags with no keys removes every tag, and ForAllValues holds for no keys.
			"Null": {"aws:TagKeys": {"false"}},
		})),
		allow("JoinerDeleteOwn", values{"ec2:DeleteLaunchTemplate", "ec2:TerminateInstances"}, ec2("*", "instance", "launch-template"), owned),
		allow("JoinerDeleteLeftoverInterfaces", values{"ec2:DeleteNetworkInterface"}, ec2("*", "network-interface"), condition{
			"StringEquals": {"aws:ResourceTag/" + cloud.TagCNICluster: {a.Cluster}},
			"StringLike":   {"aws:ResourceTag/" + cloud.TagCNIInstance: {"*"}},
		}),
	}
}

func (a ControllerAccess) profileStatements(account Account) []statement {
	tags := func(prefix string) condition {
		return condition{
			"StringEquals": {prefix + clusterTagPrefix + a.Cluster: {"owned"}, prefix + regionTag: {account.Region}},
			"StringLike":   {prefix + nodeClassTag: {"*"}},
		}
	}
	owned := tags("aws:ResourceTag/")
	tagged := tags("aws:RequestTag/").and(condition{"StringEquals": {"aws:RequestTag/" + clusterNameTag: {a.Cluster}}})
	profiles := values{account.iam("instance-profile/*")}
	return []statement{
		allow(sidCreateProfiles, values{"iam:CreateInstanceProfile"}, profiles, tagged),
		allow("JoinerTagOwnProfiles", values{"iam:TagInstanceProfile"}, profiles, tagged.and(owned)),
		allow("JoinerChangeOwnProfiles", values{"iam:AddRoleToInstanceProfile", "iam:DeleteInstanceProfile", "iam:RemoveRoleFromInstanceProfile"}, profiles, owned),
		allow("JoinerReadProfiles", values{"iam:GetInstanceProfile"}, profiles, nil),
		allow("JoinerListProfiles", values{"iam:ListInstanceProfiles"}, values{"*"}, nil),
	}
}

func (c condition) and(other condition) condition {
	both := condition{}
	for _, part := range []condition{c, other} {
		for operator, keys := range part {
			if both[operator] == nil {
				both[operator] = map[string]values{}
			}
			maps.Copy(both[operator], keys)
		}
	}
	return both
}

// accessIn recovers the settings from policies that Documents wrote.
func accessIn(account Account, cluster string, documents []string) ControllerAccess {
	ours, additional := splitPolicies(documents...)
	access := ControllerAccess{Cluster: cluster, AdditionalPolicy: additional}
	if roles := ours[sidPassRole].Resource; !slices.Equal(roles, access.nodeRoles(account)) {
		access.NodeRoleARNs = roles
	}
	_, reads := ours[sidParameters]
	_, launches := ours[sidPassRole]
	access.ReadOnly = reads && !launches
	for _, queue := range ours[sidQueue].Resource {
		access.Queue = queue[strings.LastIndex(queue, ":")+1:]
	}
	for _, key := range ours[sidQueueKey].Resource {
		access.QueueKeyARN = key
	}
	access.SSMParameterARNs = slices.DeleteFunc(ours[sidParameters].Resource, func(arn string) bool { return arn == publicParameters(account) })
	_, profiles := ours[sidCreateProfiles]
	// A read-only policy does not show this setting, which is on by default.
	access.InstanceProfiles = profiles || access.ReadOnly
	return access
}
