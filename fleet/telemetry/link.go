package telemetry

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/superplanehq/fleet-manager/bootstrap"
)

// link carries every export. It can abort them all, and it logs their failures,
// which the SDK would hand to its process-wide handler each time.
type link struct {
	log  logr.Logger
	open context.Context
	cut  context.CancelFunc

	mu   sync.Mutex
	down map[signal]bool
}

func newLink(log logr.Logger) *link {
	l := &link{log: log, down: map[signal]bool{}}
	l.open, l.cut = context.WithCancel(context.Background())
	return l
}

func (l *link) failing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.down) > 0
}

func (l *link) send(ctx context.Context, to destination, export func(context.Context) error) {
	if l.open.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.open, cancel)()
	err := export(ctx)
	if errors.Is(ctx.Err(), context.Canceled) && l.open.Err() == nil {
		return // the SDK is shutting down, which says nothing of the receiver
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil && !l.down[to.signal]:
		l.down[to.signal] = true
		l.log.Error(errors.New(to.redact(err.Error())), "Cannot export telemetry; it is dropped until the receiver answers", "signal", to.signal)
	case err == nil && l.down[to.signal]:
		delete(l.down, to.signal)
		l.log.Info("Exporting telemetry again", "signal", to.signal)
	}
}

// redact removes the headers' values, which a receiver may echo with or without
// a scheme such as "Bearer".
func (d destination) redact(text string) string {
	var secrets []bootstrap.Token
	for _, value := range d.headers {
		secrets = append(secrets, bootstrap.Token(value[strings.LastIndex(value, " ")+1:]))
	}
	return bootstrap.Redact(text, secrets...)
}

func (l *link) metricReader(to destination, s settings) (sdkmetric.Reader, error) {
	exporter, err := otlpmetrichttp.New(l.open, otlpmetrichttp.WithEndpointURL(to.url), otlpmetrichttp.WithHeaders(to.headers),
		otlpmetrichttp.WithHTTPClient(s.HTTPClient), otlpmetrichttp.WithTemporalitySelector(s.temporality()))
	if err != nil {
		return nil, err
	}
	return sdkmetric.NewPeriodicReader(metricExporter{exporter, l, to}, sdkmetric.WithInterval(s.interval())), nil
}

func (l *link) spanProcessor(to destination, s settings) (sdktrace.SpanProcessor, error) {
	exporter, err := otlptracehttp.New(l.open, otlptracehttp.WithEndpointURL(to.url), otlptracehttp.WithHeaders(to.headers),
		otlptracehttp.WithHTTPClient(s.HTTPClient))
	if err != nil {
		return nil, err
	}
	return sdktrace.NewBatchSpanProcessor(spanExporter{exporter, l, to}), nil
}

func (l *link) logProcessor(to destination, s settings) (sdklog.Processor, error) {
	exporter, err := otlploghttp.New(l.open, otlploghttp.WithEndpointURL(to.url), otlploghttp.WithHeaders(to.headers),
		otlploghttp.WithHTTPClient(s.HTTPClient))
	if err != nil {
		return nil, err
	}
	return sdklog.NewBatchProcessor(logExporter{exporter, l, to}), nil
}

type metricExporter struct {
	sdkmetric.Exporter
	link *link
	to   destination
}

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	e.link.send(ctx, e.to, func(ctx context.Context) error { return e.Exporter.Export(ctx, metrics) })
	return nil
}

type spanExporter struct {
	sdktrace.SpanExporter
	link *link
	to   destination
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.link.send(ctx, e.to, func(ctx context.Context) error { return e.SpanExporter.ExportSpans(ctx, spans) })
	return nil
}

type logExporter struct {
	sdklog.Exporter
	link *link
	to   destination
}

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	e.link.send(ctx, e.to, func(ctx context.Context) error { return e.Exporter.Export(ctx, records) })
	return nil
}
