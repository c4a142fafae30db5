package awssim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/smithy-go/encoding/httpbinding"
)

// signatureLifetime is how far a request's date may be from the real clock.
const signatureLifetime = 15 * time.Minute

// signature is what a request claims under Signature Version 4, in its headers or in a presigned URL.
type signature struct {
	accessKeyID, region, service string
	sessionToken, value          string
	date                         time.Time
	headers                      []string
	scope                        []string
	stringToSign                 string
}

// parseSignature returns the zero signature for a request that is not signed.
func parseSignature(hr *http.Request, body []byte) signature {
	query := hr.URL.Query()
	fields := map[string]string{"Date": hr.Header.Get("X-Amz-Date"), "Security-Token": hr.Header.Get("X-Amz-Security-Token")}
	if header, ok := strings.CutPrefix(hr.Header.Get("Authorization"), "AWS4-HMAC-SHA256 "); ok {
		for part := range strings.SplitSeq(header, ",") {
			name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
			fields[name] = value
		}
	} else {
		for _, name := range []string{"Credential", "SignedHeaders", "Signature", "Date", "Security-Token"} {
			fields[name] = query.Get("X-Amz-" + name)
		}
		query.Del("X-Amz-Signature")
	}
	credential := strings.Split(fields["Credential"], "/")
	if len(credential) != 5 {
		return signature{}
	}
	s := signature{
		accessKeyID: credential[0], region: credential[2], service: credential[3], scope: credential[1:],
		sessionToken: fields["Security-Token"], value: fields["Signature"], headers: strings.Split(fields["SignedHeaders"], ";"),
	}
	s.date, _ = time.Parse("20060102T150405Z", fields["Date"]) // A bad date is too old.

	for _, values := range query {
		slices.Sort(values)
	}
	path := httpbinding.EscapePath("/"+strings.TrimPrefix(hr.URL.EscapedPath(), "/"), false)
	lines := []string{hr.Method, path, strings.ReplaceAll(query.Encode(), "+", "%20")}
	for _, name := range s.headers {
		value := strings.Join(hr.Header.Values(name), ",")
		if name == "host" {
			value = hr.Host
		}
		lines = append(lines, name+":"+strings.Join(strings.Fields(value), " "))
	}
	lines = append(lines, "", fields["SignedHeaders"], digest(string(body)))
	s.stringToSign = strings.Join([]string{
		"AWS4-HMAC-SHA256", fields["Date"], strings.Join(s.scope, "/"), digest(strings.Join(lines, "\n")),
	}, "\n")
	return s
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func (s signature) madeWith(secret string) bool {
	key := []byte("AWS4" + secret)
	for _, part := range slices.Concat(s.scope, []string{s.stringToSign}) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hmac.Equal([]byte(hex.EncodeToString(key)), []byte(s.value))
}

// authenticate sets r.caller.
func (r *request) authenticate(signed signature) error {
	if r.name == "AssumeRoleWithWebIdentity" {
		r.caller = &principal{}
		return nil
	}
	if signed.accessKeyID == "" {
		return fail(http.StatusForbidden, "MissingAuthenticationToken", "Request is missing Authentication Token")
	}
	// Each family of protocols has its own codes for the same failures.
	refuse := func(ec2Code, queryCode, jsonCode, message string) error {
		switch {
		case r.service.protocol == protocolEC2 && ec2Code == "AuthFailure":
			return fail(http.StatusUnauthorized, ec2Code, "%s", message)
		case r.service.protocol == protocolEC2:
			return badRequest(ec2Code, "%s", message)
		case r.service.protocol == protocolQuery || r.service.name == "sqs":
			return fail(http.StatusForbidden, queryCode, "%s", message)
		}
		return fail(r.service.denied.status, jsonCode, "%s", message)
	}
	badSignature := func(message string) error {
		return refuse("AuthFailure", "SignatureDoesNotMatch", "InvalidSignatureException", message)
	}
	caller := r.sessions[signed.accessKeyID]
	switch {
	case caller == nil || caller.SessionToken != signed.sessionToken || caller.role != nil && !r.roleExists(caller.role):
		return refuse("AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException", "The security token included in the request is invalid.")
	case !signed.madeWith(caller.SecretAccessKey):
		return badSignature("The request signature we calculated does not match the signature you provided.")
	case time.Since(signed.date).Abs() > signatureLifetime:
		return badSignature("Signature expired.")
	case !r.service.anyRegion && signed.region != r.region:
		return badSignature("Credential should be scoped to a valid region: only " + r.region + " is simulated, not " + signed.region + ".")
	}
	r.caller = caller
	if caller.role != nil && !r.now().Before(caller.expires) {
		return refuse("RequestExpired", "ExpiredToken", "ExpiredTokenException", "The security token included in the request is expired")
	}
	return nil
}
