package credential

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"mcpgate/internal/config"
	"mcpgate/internal/secret"
)

const (
	// An assumed role lasts an hour, and is assumed again after roleFresh, or up to roleGrace while STS fails.
	roleLife  = time.Hour
	roleFresh = 30 * time.Minute
	roleGrace = 55 * time.Minute
)

// sigV4 is the scheme that signs as an AWS role.
type sigV4 struct {
	source          *Source
	keys            aws.Credentials
	service, region string
	rest            bool
}

func (s *Source) newSigV4(ctx context.Context, server *config.Server) (*sigV4, error) {
	own, _, err := s.ownRole.Get(ctx, struct{}{})
	if err != nil {
		return nil, err
	}
	auth := server.Auth
	service, region := serviceAt(server.URL)
	signer := &sigV4{source: s, rest: server.IsREST(), service: cmp.Or(auth.Service, service), region: cmp.Or(auth.Region, region, own.Region)}
	switch {
	case signer.service == "" || signer.region == "":
		err = errors.New("the URL does not show which AWS service and region to sign for; set auth.service and auth.region")
	case auth.RoleARN != "":
		signer.keys, _, err = s.roles.Get(ctx, role{arn: auth.RoleARN, region: cmp.Or(own.Region, signer.region)})
	default:
		signer.keys, err = own.Credentials.Retrieve(ctx)
	}
	return signer, err
}

// serviceAt reads the signing name and region from the host names that AWS gives out.
func serviceAt(address string) (service, region string) {
	u, err := url.Parse(address)
	if err != nil {
		return "", ""
	}
	labels := strings.Split(strings.ToLower(u.Hostname()), ".")
	for i, label := range labels[:max(0, len(labels)-3)] {
		switch label {
		case "lambda-url":
			return "lambda", labels[i+1]
		case "execute-api", "bedrock-agentcore":
			return label, labels[i+1]
		}
	}
	return "", ""
}

func (s *Source) loadOwnRole(ctx context.Context, _ struct{}, _ aws.Config) (aws.Config, error) {
	if s.AWS == nil {
		return aws.Config{}, errors.New("this gateway has no AWS configuration")
	}
	own, err := s.AWS(ctx)
	if err == nil && own.Credentials == nil {
		err = errors.New("this gateway has no AWS credentials")
	}
	return own, err
}

type role struct{ arn, region string }

func (s *Source) assumeRole(ctx context.Context, r role, _ aws.Credentials) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, authTimeout)
	defer cancel()
	own, _, err := s.ownRole.Get(ctx, struct{}{})
	if err != nil {
		return aws.Credentials{}, err
	}
	client := sts.NewFromConfig(own, func(o *sts.Options) { o.Region = r.region })
	keys, err := stscreds.NewAssumeRoleProvider(client, r.arn, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = "mcpgate", roleLife
	}).Retrieve(ctx)
	if err == nil {
		return keys, nil
	}
	if !secret.Lasting(err) {
		err = ownError{err}
	}
	return keys, fmt.Errorf("assume %s: %w", r.arn, err)
}

// awsQuery escapes what API Gateway does not take in a query, or could read otherwise than the signer does.
var awsQuery = strings.NewReplacer("+", "%20", ";", "%3B", "|", "%7C", "{", "%7B", "}", "%7D", "[", "%5B", "]", "%5D")

func (s *sigV4) sign(r *http.Request, body []byte) error {
	sum := sha256.Sum256(body)
	payload := hex.EncodeToString(sum[:])
	r.Header.Set("X-Amz-Content-Sha256", payload)
	if s.rest {
		// The signer leaves its canonical query in the URL, which reorders a list and escapes its commas.
		query := awsQuery.Replace(r.URL.RawQuery)
		r.URL.RawQuery = query
		defer func() { r.URL.RawQuery = query }()
	}
	if cookie, ok := r.Header["Cookie"]; ok { // More cookies may join the header once the request is signed.
		delete(r.Header, "Cookie")
		defer func() { r.Header["Cookie"] = cookie }()
	}
	return s.source.signer.SignHTTP(r.Context(), s.keys, r, payload, s.service, s.region, s.source.now(), func(o *v4.SignerOptions) {
		o.DisableURIPathEscaping = s.service == "s3" // Every other service escapes the path a second time.
	})
}

func (s *sigV4) secrets() []string { return []string{s.keys.SecretAccessKey, s.keys.SessionToken} }

// refusesSignature tells a 403 for the signature or the keys from one for a single route, which IAM's policy may deny.
func refusesSignature(reply http.Header) bool {
	kind, _, _ := strings.Cut(reply.Get("X-Amzn-Errortype"), ":")
	return kind == "InvalidSignatureException" || kind == "UnrecognizedClientException" || kind == "ExpiredTokenException"
}
