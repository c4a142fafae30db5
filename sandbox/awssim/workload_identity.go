package awssim

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

const (
	// PodIdentityPath is where the simulator does the Pod Identity agent's job, for AWS_CONTAINER_CREDENTIALS_FULL_URI.
	PodIdentityPath = "/v1/credentials"
	// PodIdentityAudience is the audience of the token that PodIdentityPath takes.
	PodIdentityAudience = "pods.eks.amazonaws.com"
	// WebIdentityAudience is the audience of the token that AssumeRoleWithWebIdentity takes.
	WebIdentityAudience = "sts.amazonaws.com"

	podIdentityAction   = "eks-auth:AssumeRoleForPodIdentity"
	podIdentityService  = "pods.eks.amazonaws.com"
	podIdentityAddon    = "eks-pod-identity-agent"
	podIdentityLifetime = 6 * time.Hour
)

type issuedToken struct {
	holder   ServiceAccount
	audience string
}

// ServiceAccountToken stands in for a projected token where no API server issues them.
func (s *Sim) ServiceAccountToken(holder ServiceAccount, audience string) string {
	defer s.lock()()
	token := rand.Text()
	s.tokens[token] = issuedToken{holder, audience}
	return token
}

// PodIdentityRole is the role that a Pod Identity association gives a service account at this moment.
func (s *Sim) PodIdentityRole(holder ServiceAccount) (roleARN string, ok bool) {
	defer s.lock()()
	if c := s.clusters[holder.Cluster]; c != nil {
		if a := c.associationOf(holder.Namespace, holder.Name); a != nil {
			roleARN = a.roleAt(s.now())
		}
	}
	return roleARN, roleARN != ""
}

// tokenHolder identifies a service-account token. It lets go of the lock while it asks Config.VerifyToken.
func (s *Sim) tokenHolder(token, audience string) (ServiceAccount, *cluster, error) {
	issued, ours := s.tokens[token]
	var err error
	switch {
	case ours && issued.audience != audience:
		err = errors.New("incorrect token audience")
	case !ours && s.config.VerifyToken == nil:
		err = errors.New("the token was not issued by a known cluster")
	case !ours:
		s.unlocked(func() { issued.holder, err = s.config.VerifyToken(token, audience) })
	}
	if err != nil {
		return ServiceAccount{}, nil, err
	}
	c, err := s.clusterNamed(issued.holder.Cluster)
	return issued.holder, c, err
}

func (s *Sim) servePodIdentity(w http.ResponseWriter, hr *http.Request) {
	r := &request{Sim: s, ctx: hr.Context(), service: services["eks"], caller: &principal{}}
	body, fault, err := r.podCredentials(hr.Header.Get("Authorization"))
	r.dropIfLost(fault)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		e := asAPIError(err)
		w.WriteHeader(e.status)
		body = toJSON(map[string]string{"code": e.code, "message": e.message})
	}
	_, _ = io.WriteString(w, body) // The caller may have gone.
}

func (r *request) podCredentials(token string) (body string, fault Fault, err error) {
	defer r.lock()()
	defer func() { r.record(Call{Action: podIdentityAction, Principal: r.caller.arn, Fault: fault.Kind}, err) }()
	holder, c, err := r.tokenHolder(token, PodIdentityAudience)
	if err != nil {
		return "", fault, badRequest("InvalidTokenException", "%v", err)
	}
	r.caller.arn = "system:serviceaccount:" + holder.Namespace + ":" + holder.Name
	fault = r.drawFault(podIdentityAction, r.caller.arn)
	if err := r.faultError(fault); err != nil {
		return "", fault, err
	}
	session, err := r.podSession(c, holder)
	if err != nil {
		return "", fault, err
	}
	return toJSON(map[string]string{
		"AccessKeyId": session.AccessKeyID, "SecretAccessKey": session.SecretAccessKey, "Token": session.SessionToken,
		"AccountId": r.account, "Expiration": session.expires.UTC().Format(time.RFC3339),
	}), fault, nil
}

func (s *Sim) podSession(c *cluster, holder ServiceAccount) (*principal, error) {
	if c.addons[podIdentityAddon] == nil {
		return nil, fail(http.StatusServiceUnavailable, "ServiceUnavailableException", "The cluster does not run the %s add-on.", podIdentityAddon)
	}
	a := c.associationOf(holder.Namespace, holder.Name)
	if a == nil || a.roleAt(s.now()) == "" {
		return nil, notFound("ResourceNotFoundException", "The token included in the request has no service account role association for it.")
	}
	var tags map[string]string
	if !a.disableSessionTags {
		tags = map[string]string{
			"eks-cluster-arn": c.arn, "eks-cluster-name": c.Name,
			"kubernetes-namespace": holder.Namespace, "kubernetes-service-account": holder.Name,
		}
	}
	roleARN := a.roleAt(s.now())
	ro := s.roleByARN(roleARN)
	allowed := func(action string) error {
		request := s.serviceRequest(podIdentityService, c.arn, action, roleARN)
		request.Context.SetTags("aws:RequestTag", tags).Set("aws:TagKeys", sortedKeys(tags)...)
		if ro == nil || policy.Evaluate(s.asked(podIdentityAction, request), ro.trust) != policy.Allow {
			return badRequest("AccessDeniedException", "Unauthorized Exception! EKS may not perform %s on %s.", action, roleARN)
		}
		return nil
	}
	if err := cmp.Or(allowed("sts:AssumeRole"), allowed("sts:TagSession")); err != nil {
		return nil, err
	}
	session := s.newSession(ro, fmt.Sprintf("eks-%.10s-%.10s-%016x", c.Name, holder.Name, s.ids.Uint64()), podIdentityLifetime)
	session.tags = tags
	return session, nil
}
