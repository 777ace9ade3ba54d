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
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// pollsPerInterval bounds the polls of all launches in a subscription. At the
// default interval it leaves most of Resource Manager's 25 reads a second to
// listings and to other tools.
const pollsPerInterval = 20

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

// subscription holds the clients of one subscription.
type subscription struct {
	*session
	vms    *armcompute.VirtualMachinesClient
	skus   *armcompute.ResourceSKUsClient
	usages *armcompute.UsageClient
	nics   *armnetwork.InterfacesClient
	polls  *rate.Limiter
	// statuses is the last listing of every VM's power state, by lower-case id.
	statuses *shared[map[string]status]
}

func newSubscription(s *session, id string) (*subscription, error) {
	sub := &subscription{
		session:  s,
		polls:    rate.NewLimiter(rate.Every(s.pollInterval/pollsPerInterval), pollsPerInterval),
		statuses: newShared[map[string]status](listingMemory),
	}
	var errs [4]error
	sub.vms, errs[0] = armcompute.NewVirtualMachinesClient(id, s.credential, s.options)
	sub.skus, errs[1] = armcompute.NewResourceSKUsClient(id, s.credential, s.options)
	sub.usages, errs[2] = armcompute.NewUsageClient(id, s.credential, s.options)
	sub.nics, errs[3] = armnetwork.NewInterfacesClient(id, s.credential, s.options)
	return sub, errors.Join(errs[:]...)
}

// poll calls done after ever longer pauses until it returns true. It fails when
// ctx ends, and with errSlow after cloud.OperationTimeout.
func (s *subscription) poll(ctx context.Context, done func() bool) error {
	deadline := time.Now().Add(cloud.OperationTimeout)
	for pause := s.pollInterval; time.Now().Before(deadline); pause = min(2*pause, 8*s.pollInterval) {
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		if err := sleep(ctx, s.polls.Reserve().Delay()); err != nil {
			return err
		}
		if done() {
			return nil
		}
	}
	return errSlow
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// each visits the items of all pages, or fails. The SDK reads an empty reply as a
// last page, so a page with no list in it is a failure.
func each[P, T any](ctx context.Context, pager *runtime.Pager[P], items func(P) []*T, visit func(T)) error {
	for deadline := time.Now().Add(cloud.OperationTimeout); pager.More(); {
		page, err := pager.NextPage(ctx)
		switch {
		case err != nil:
			return err
		case items(page) == nil:
			return errUnrecognised
		case time.Now().After(deadline):
			return errSlow
		}
		for _, item := range items(page) {
			visit(value(item))
		}
	}
	return nil
}
