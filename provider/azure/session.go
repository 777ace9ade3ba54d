package azure

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/crypto/ssh"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// session is one identity's way to Resource Manager.
type session struct {
	credential   azcore.TokenCredential
	options      *arm.ClientOptions
	http         *http.Client
	resources    *arm.Client
	pollInterval time.Duration
	// sshKey is the public key that Azure demands. Nobody has its private half, so
	// one serves every VM.
	sshKey string
}

func newSession(o Options) (*session, error) {
	s := &session{http: cloud.HTTPClient(o.HTTPClient), pollInterval: cmp.Or(max(o.PollInterval, 0), 2*time.Second)}
	s.options = &arm.ClientOptions{
		// Registering a resource provider is a change that nobody asked for.
		DisableRPRegistration: true,
		ClientOptions: policy.ClientOptions{
			Transport: s.http,
			Retry:     policy.RetryOptions{MaxRetries: -1, TryTimeout: cloud.CallTimeout},
		},
	}
	if o.Endpoint != "" {
		if !confidential(o.Endpoint) {
			return nil, fmt.Errorf("%w: the Azure endpoint must be an https URL, or an http URL on a loopback address", provider.ErrMisconfigured)
		}
		endpoint := strings.TrimRight(o.Endpoint, "/")
		s.options.InsecureAllowCredentialWithHTTP = strings.HasPrefix(endpoint, "http:")
		s.options.Cloud.Services = map[azcloud.ServiceName]azcloud.ServiceConfiguration{
			azcloud.ResourceManager: {Endpoint: endpoint, Audience: endpoint},
		}
	}

	var err error
	if o.Credentials == nil {
		o.Credentials, err = azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
			ClientOptions: policy.ClientOptions{Transport: s.http},
		})
		if err != nil {
			return nil, cloud.Error(provider.ErrMisconfigured, "load Azure credentials", err)
		}
	}
	s.credential = signIn{o.Credentials}
	if s.resources, err = arm.NewClient("fleet-manager", "v1.0.0", s.credential, s.options); err != nil {
		return nil, err
	}
	s.sshKey, err = newSSHKey()
	return s, err
}

// confidential reports whether a secret may be sent to a URL.
func confidential(rawURL string) bool {
	u, err := url.Parse(rawURL)
	return err == nil && u.Host != "" &&
		(u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()))
}

func newSSHKey() (string, error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", fmt.Errorf("generate an SSH key: %w", err)
	}
	public, err := ssh.NewPublicKey(&private.PublicKey)
	if err != nil {
		return "", fmt.Errorf("encode an SSH key: %w", err)
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), nil
}

// errSignIn says that a call was never sent, for lack of a token.
var errSignIn = errors.New("sign in to Azure")

// signIn marks a credential's failures, which the SDK gives no common type.
type signIn struct{ azcore.TokenCredential }

func (s signIn) GetToken(ctx context.Context, o policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := s.TokenCredential.GetToken(ctx, o)
	if err != nil {
		return token, cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", errSignIn, err))
	}
	return token, nil
}

// resource is what the provider reads of an image, subnet or the like.
type resource struct {
	Properties *struct {
		Architecture string `json:"architecture"`
	} `json:"properties"`
}

// read gets any resource by its id, in whatever subscription it is.
func (s *session) read(ctx context.Context, id, apiVersion string) (found resource, err error) {
	path := (&url.URL{Path: id}).EscapedPath()
	req, err := runtime.NewRequest(ctx, http.MethodGet, runtime.JoinPaths(s.resources.Endpoint(), path)+"?api-version="+apiVersion)
	if err != nil {
		return found, err
	}
	resp, err := s.resources.Pipeline().Do(req)
	if err != nil {
		return found, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return found, runtime.NewResponseError(resp)
	}
	if err = runtime.UnmarshalAsJSON(resp, &found); err == nil && found.Properties == nil {
		err = errUnrecognised
	}
	return found, err
}
