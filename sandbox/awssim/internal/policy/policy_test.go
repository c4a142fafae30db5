package policy

import "testing"

func TestConditions(t *testing.T) {
	context := Context{}.Set("aws:RequestTag/team", "web").Set("aws:PrincipalTag/team", "web").Set("aws:TagKeys", "team", "Name").
		Set("aws:SourceArn", "arn:aws:events:us-east-1:1:rule/a").Set("ec2:VolumeSize", "20").Set("aws:SecureTransport", "true")
	for condition, want := range map[string]bool{
		`"StringEquals": {"AWS:requesttag/team": ["db", "web"]}`:               true,
		`"StringEquals": {"aws:RequestTag/team": "WEB"}`:                       false,
		`"StringEquals": {"aws:RequestTag/team": "*"}`:                         false,
		`"StringEquals": {"aws:RequestTag/team": "web", "absent": "x"}`:        false,
		`"StringEquals": {"aws:RequestTag/team": "${aws:PrincipalTag/team}"}`:  true,
		`"StringLike": {"aws:RequestTag/team": "${aws:PrincipalTag/absent}*"}`: false,
		`"StringLike": {"aws:RequestTag/team": "w?b*"}`:                        true,
		`"StringLike": {"absent": "*"}`:                                        false,
		`"StringNotEquals": {"absent": "x"}`:                                   true,
		`"StringNotEquals": {"aws:RequestTag/team": ["db", "web"]}`:            false,
		`"StringEqualsIfExists": {"absent": "x"}`:                              true,
		`"StringEqualsIfExists": {"aws:RequestTag/team": "db"}`:                false,
		`"ForAllValues:StringEquals": {"aws:TagKeys": ["team", "Name", "x"]}`:  true,
		`"ForAllValues:StringEquals": {"aws:TagKeys": ["team"]}`:               false,
		`"ForAllValues:StringEquals": {"absent": ["team"]}`:                    true,
		`"ForAllValues:StringNotLike": {"aws:TagKeys": ["kubernetes.io/*"]}`:   true,
		`"ForAllValues:StringNotLike": {"aws:TagKeys": ["N*"]}`:                false,
		`"ForAnyValue:StringEquals": {"aws:TagKeys": ["Name"]}`:                true,
		`"ForAnyValue:StringNotEquals": {"absent": ["Name"]}`:                  false,
		`"Null": {"absent": true}`:                                             true,
		`"Null": {"aws:TagKeys": "true"}`:                                      false,
		`"Bool": {"aws:SecureTransport": false}`:                               false,
		`"ArnLike": {"aws:SourceArn": "arn:aws:events:*:*:rule/*"}`:            true,
		`"ArnLike": {"aws:SourceArn": "arn:aws:*:rule/a"}`:                     false,
		`"NumericLessThanEquals": {"ec2:VolumeSize": 20}`:                      true,
		`"NumericGreaterThan": {"ec2:VolumeSize": 100}`:                        false,
	} {
		d := parse(t, `{"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {`+condition+`}}`)
		if got := Evaluate(Request{Action: "ec2:CreateTags", Context: context}, d) == Allow; got != want {
			t.Errorf("%s: got %t, want %t", condition, got, want)
		}
	}
}

func parse(t *testing.T, statement string) *Document {
	t.Helper()
	d, err := Parse(`{"Version": "2012-10-17", "Statement": `+statement+`}`, Identity)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestDenialWinsAndSilenceDenies(t *testing.T) {
	allow := parse(t, `{"Effect": "Allow", "NotAction": "iam:*", "Resource": "*"}`)
	deny := parse(t, `{"Effect": "Deny", "Action": "EC2:terminate*", "NotResource": "arn:aws:ec2:*:*:instance/i-ours"}`)
	for _, c := range []struct {
		action, resource string
		want             Decision
	}{
		{"ec2:TerminateInstances", "arn:aws:ec2:us-east-1:1:instance/i-ours", Allow},
		{"ec2:TerminateInstances", "arn:aws:ec2:us-east-1:1:instance/i-OURS", ExplicitDeny},
		{"iam:PassRole", "arn:aws:iam::1:role/node", ImplicitDeny},
	} {
		if got := Evaluate(Request{Action: c.action, Resource: c.resource}, allow, nil, deny); got != c.want {
			t.Errorf("%s on %s: got %d, want %d", c.action, c.resource, got, c.want)
		}
	}
}

func TestMalformedDocuments(t *testing.T) {
	for _, statement := range []string{
		`[]`, `null`, `"text"`, `{"Effect": "allow", "Action": "*", "Resource": "*"}`,
		`{"Effect": "Allow", "Action": "DescribeSubnets", "Resource": "*"}`,
		`{"Effect": "Allow", "Action": "*"}`,
		`{"Effect": "Allow", "Action": "*", "Resource": "queue"}`,
		`{"Effect": "Allow", "Action": "*", "Resources": "*"}`,
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Principal": "*"}`,
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Sid": "has-dash"}`,
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {"StringEqual": {"key": "value"}}}`,
		`[{"Sid": "A", "Effect": "Allow", "Action": "*", "Resource": "*"}, {"Sid": "A", "Effect": "Deny", "Action": "*", "Resource": "*"}]`,
	} {
		if _, err := Parse(`{"Version": "2012-10-17", "Statement": `+statement+`}`, Identity); err == nil {
			t.Errorf("accepted %s", statement)
		}
	}
}
