package awssim

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// tokenLifetime is how long a client token is remembered.
const tokenLifetime = 24 * time.Hour

type idempotentReply struct {
	inputDigest string
	output      any
}

// once runs create unless the client token has been used, and then repeats the first answer. A call that fails
// does not use up its token.
func (r *request) once(token *string, input any, create func() (any, error)) (any, error) {
	if aws.ToString(token) == "" {
		return create()
	}
	if len(*token) > 64 && r.service.protocol == protocolEC2 {
		return nil, r.invalid("The client token is longer than 64 characters.")
	}
	key, inputDigest := r.action()+"/"+*token, digest(toJSON(input))
	if first, ok := r.replies[key]; ok {
		if first.inputDigest == inputDigest {
			return first.output, nil
		}
		code := r.service.invalidCode
		if r.service.protocol == protocolEC2 {
			code = "IdempotentParameterMismatch"
		}
		return nil, badRequest(code, "The client token %s was already used in a request with other parameters.", *token)
	}
	output, err := create()
	if err == nil {
		s := r.Sim
		s.replies[key] = idempotentReply{inputDigest, output}
		s.after(tokenLifetime, func() { delete(s.replies, key) })
	}
	return output, err
}
