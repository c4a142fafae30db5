package awssim

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
)

var ssmOperations = []operation{
	op((*request).getParameter), op((*request).getParameters), op((*request).getParametersByPath),
	op((*request).putParameter), op((*request).deleteParameter),
}

var (
	parameterNamePattern     = regexp.MustCompile(`^([\w.-]+|(/[\w.-]+){1,15})$`)
	reservedParameterPattern = regexp.MustCompile(`^(?i)/?(aws|ssm)`)
)

type parameter struct {
	name, arn, value string
	kind             types.ParameterType
	version          int64
	modified         time.Time
}

func (p *parameter) describe() types.Parameter {
	return types.Parameter{Name: &p.name, ARN: &p.arn, Value: &p.value, Type: p.kind, Version: p.version, LastModifiedDate: &p.modified, DataType: new("text")}
}

func isPublicParameter(name string) bool { return strings.HasPrefix(name, "/aws/service/") }

// parameterARN has no account for AWS's public parameters.
func (s *Sim) parameterARN(name string) string {
	if isPublicParameter(name) {
		return "arn:" + s.partition + ":ssm:" + s.region + "::parameter" + name
	}
	return s.arn("ssm", "parameter/"+strings.TrimPrefix(name, "/"))
}

func (s *Sim) setParameter(name, value string) *parameter {
	p := cmp.Or(s.parameters[name], &parameter{name: name, arn: s.parameterARN(name), kind: types.ParameterTypeString})
	p.value, p.version, p.modified = value, p.version+1, s.now()
	s.parameters[name] = p
	return p
}

// useParameter takes a name or an ARN, and returns nil for a parameter that does not exist.
func (r *request) useParameter(name string) (*parameter, error) {
	if _, path, ok := strings.Cut(name, ":parameter/"); ok {
		name = cmp.Or(r.parameters[path], &parameter{name: "/" + path}).name
	}
	if !parameterNamePattern.MatchString(name) {
		return nil, r.invalid("The parameter name %q must be a path of letters, numbers and .-_", name)
	}
	return r.parameters[name], r.authorize(target{arn: r.parameterARN(name)})
}

func (r *request) getParameter(in *ssm.GetParameterInput) (any, error) {
	p, err := r.useParameter(aws.ToString(in.Name))
	if p == nil || err != nil {
		return nil, cmp.Or(err, badRequest("ParameterNotFound", ""))
	}
	return &ssm.GetParameterOutput{Parameter: new(p.describe())}, nil
}

func (r *request) getParameters(in *ssm.GetParametersInput) (any, error) {
	if len(in.Names) == 0 || len(in.Names) > 10 {
		return nil, r.invalid("The call takes 1 to 10 names.")
	}
	out := &ssm.GetParametersOutput{}
	for _, name := range in.Names {
		switch p, err := r.useParameter(name); {
		case err != nil:
			return nil, err
		case p == nil:
			out.InvalidParameters = append(out.InvalidParameters, name)
		default:
			out.Parameters = append(out.Parameters, p.describe())
		}
	}
	return out, nil
}

func (r *request) getParametersByPath(in *ssm.GetParametersByPathInput) (any, error) {
	path := strings.TrimSuffix(aws.ToString(in.Path), "/")
	parameters, next, err := pageOf(r, r.parameters, func(p *parameter) bool {
		below, ok := strings.CutPrefix(p.name, path+"/")
		return ok && (aws.ToBool(in.Recursive) || !strings.Contains(below, "/"))
	}, in.NextToken, in.MaxResults, pageSizes{1, 10, 10})
	return &ssm.GetParametersByPathOutput{Parameters: each(parameters, (*parameter).describe), NextToken: next},
		cmp.Or(r.authorize(target{arn: r.parameterARN(path)}), err)
}

func (r *request) changeParameter(name *string) (*parameter, error) {
	if reservedParameterPattern.MatchString(aws.ToString(name)) {
		return nil, badRequest("AccessDeniedException", "No access to reserved parameter name: %s.", *name)
	}
	return r.useParameter(aws.ToString(name))
}

func (r *request) putParameter(in *ssm.PutParameterInput) (any, error) {
	existing, err := r.changeParameter(in.Name)
	switch value := aws.ToString(in.Value); {
	case err != nil:
		return nil, err
	case in.Type == types.ParameterTypeSecureString:
		return nil, notSimulated("SecureString parameters")
	case value == "" || len(value) > 4096:
		return nil, r.invalid("A standard parameter's value has 1 to 4096 characters.")
	case existing != nil && !aws.ToBool(in.Overwrite):
		return nil, badRequest("ParameterAlreadyExists", "The parameter already exists. To overwrite this value, set the overwrite option in the request to true.")
	}
	p := r.setParameter(*in.Name, *in.Value)
	p.kind = cmp.Or(in.Type, p.kind)
	return &ssm.PutParameterOutput{Version: p.version, Tier: types.ParameterTierStandard}, nil
}

func (r *request) deleteParameter(in *ssm.DeleteParameterInput) (any, error) {
	p, err := r.changeParameter(in.Name)
	if p == nil || err != nil {
		return nil, cmp.Or(err, badRequest("ParameterNotFound", ""))
	}
	delete(r.parameters, p.name)
	return nil, nil
}
