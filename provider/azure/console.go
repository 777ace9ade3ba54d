package azure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// maxSerialLog bounds the download of a serial log.
const maxSerialLog = 16 << 20

// Console implements [provider.ConsoleReader]. It needs Config.BootDiagnostics,
// without which Azure keeps no output.
func (p *Provider) Console(ctx context.Context, m provider.Machine) (string, error) {
	if !p.config.BootDiagnostics {
		return "", fmt.Errorf("set azure.bootDiagnostics to keep the console: %w", errors.ErrUnsupported)
	}
	if strings.HasPrefix(m.ID, nicPrefix) {
		return "", fmt.Errorf("%s has no console: %w", m.ID, errors.ErrUnsupported)
	}
	what := "read the console of " + m.ID
	resp, err := p.group.vms.RetrieveBootDiagnosticsData(ctx, p.group.name, m.ID,
		&armcompute.VirtualMachinesClientRetrieveBootDiagnosticsDataOptions{SasURIExpirationTimeInMinutes: new(int32(5))})
	if err != nil {
		return "", explain(what, err)
	}
	log, err := cloud.Call(ctx, func(ctx context.Context) ([]byte, error) {
		return p.group.download(ctx, value(resp.SerialConsoleLogBlobURI))
	})
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL's signature is a secret
	}
	if err != nil {
		return "", cloud.Error(nil, what, err)
	}
	// The log is a page blob, padded with zero bytes.
	return cloud.ConsoleTail(string(bytes.TrimRight(log, "\x00"))), nil
}

// download gets a blob by its signed URL, without the manager's credentials.
func (s *session) download(ctx context.Context, signedURL string) ([]byte, error) {
	if !confidential(signedURL) {
		return nil, errors.New("no HTTPS address was given for the serial log")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, signedURL, nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("blob storage answered %s", resp.Status)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxSerialLog))
}
