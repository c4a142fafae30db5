package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/sandbox/awssim"
)

const (
	// webhookPath, followed by a cluster's name, is where its API server asks about bearer tokens.
	webhookPath    = "/sandbox/token-review/"
	eksTokenPrefix = "k8s-aws-v1."
)

// route shares one port between AWS, the API servers' token webhook and the controllers' proxy.
func (s *Sandbox) route(w http.ResponseWriter, r *http.Request) {
	if cluster, found := strings.CutPrefix(r.URL.Path, webhookPath); found {
		s.reviewEKSToken(w, r, cluster)
	} else if r.Method == http.MethodConnect || r.URL.IsAbs() {
		http.Error(w, "nothing leaves a sandbox", http.StatusForbidden)
	} else {
		s.AWS.ServeHTTP(w, r)
	}
}

// reviewEKSToken tells Kubernetes who an IAM principal is.
func (s *Sandbox) reviewEKSToken(w http.ResponseWriter, r *http.Request, cluster string) {
	var review authenticationv1.TokenReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// Other tokens must not reach the simulator: it may be the one waiting for this answer.
	if strings.HasPrefix(review.Spec.Token, eksTokenPrefix) {
		if user, err := s.AWS.AuthenticateToken(cluster, review.Spec.Token); err != nil {
			review.Status.Error = err.Error()
		} else {
			review.Status.Authenticated = true
			review.Status.User = authenticationv1.UserInfo{
				Username: user.Username, Groups: user.Groups, Extra: map[string]authenticationv1.ExtraValue{"arn": {user.PrincipalARN}},
			}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// verifyServiceAccount tells AWS who holds a Kubernetes token.
func (s *Sandbox) verifyServiceAccount(token, audience string) (awssim.ServiceAccount, error) {
	refusal := errors.New("no cluster issued this token for " + audience)
	if strings.HasPrefix(token, eksTokenPrefix) {
		return awssim.ServiceAccount{}, refusal
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, cluster := range s.Clusters {
		review, err := cluster.Client.AuthenticationV1().TokenReviews().Create(ctx,
			&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}}}, metav1.CreateOptions{})
		if err != nil {
			refusal = err
			continue
		}
		if account, found := strings.CutPrefix(review.Status.User.Username, "system:serviceaccount:"); found && review.Status.Authenticated {
			namespace, name, _ := strings.Cut(account, ":")
			return awssim.ServiceAccount{Cluster: cluster.Name, Namespace: namespace, Name: name}, nil
		}
	}
	return awssim.ServiceAccount{}, refusal
}
