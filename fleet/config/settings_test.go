package config_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/config"
)

const everything = head + `stateDir: /state
status: {listen: ":9090", token: marker-status}
telemetry:
  otlp: {endpoint: "https://user:marker@collector.example/", headers: {Authorization: marker}, temporality: Delta, logs: false, interval: 10s}
cost: {report: weekly, currency: EUR, timeZone: Europe/Berlin}
limits: [{labels: {tier: ci}, maxRunners: 50}]
plans: [{file: /plans/p.yaml, at: "2030-01-02 03:04", ttl: 2h}]
defaults: {aws: {zones: [1, 2]}}
fleets:
  - id: a
    labels: {tier: ci}
    warmCapacity: 1
    maxCapacity: 9
    idleTimeout: 0s
    bootTimeout: 4m
    paused: true
    hourlyPrice: 0.25
    maxLaunchBatchSize: 3
    schedules: [{days: [Fri-mon, wednesday], from: "8:30", to: "02:00", timeZone: Asia/Tokyo, warmCapacity: 0}, {maxCapacity: 2}]
    scaleToZeroAfter: 1h
    adaptiveWarm: {max: 6}
    rollout: rolling
    rolloutBatchSize: 2
    spot: true
    spotCircuitBreaker: 3/10/60
    dataDisk: {mountPath: /data, sizeGb: 10}
    boot: {holdOnFailure: 5m, preInstall: "login marker", env: {KEY: marker}}
    aws: {image: i, env: {KEY: marker}}
`

func TestFleetKeysReachThePolicyAndTheProvider(t *testing.T) {
	c := mustParse(t, everything)
	policy, machine := c.Fleets[0].Policy(), blockOf(c.Fleets[0]).machine
	equal(t, policy.Schedules[0].Location.String(), "Asia/Tokyo")
	policy.Schedules[0].Location, policy.Schedules[1].Location = nil, nil
	equal(t, policy, fleet.Policy{
		WarmCapacity: 1, MaxCapacity: 9, IdleTimeout: time.Nanosecond, BootTimeout: 4 * time.Minute, Paused: true,
		MaxLaunchBatchSize: 3, ScaleToZeroAfter: time.Hour, AdaptiveWarmMax: 6, Rollout: fleet.RolloutRolling, RolloutBatchSize: 2,
		SpotBreaker: fleet.SpotBreaker{Count: 3, Window: 10 * time.Minute, Recovery: time.Hour},
		Schedules: []fleet.Window{{
			Days: []time.Weekday{time.Friday, time.Saturday, time.Sunday, time.Monday, time.Wednesday},
			From: 8*time.Hour + 30*time.Minute, To: 2 * time.Hour, WarmCapacity: new(0),
		}, {To: 24 * time.Hour, MaxCapacity: new(2)}},
	})
	equal(t, fmt.Sprint(machine.Spot, machine.DataDisk.SizeGB, machine.Boot.HoldOnFailure, machine.Boot.Env), "true 10 5m0s map[KEY:marker]")
	equal(t, c.FleetLimits(), []fleet.Limit{{Name: "limit-1", Labels: fleet.Labels{"tier": "ci"}, MaxRunners: 50}})
}

func TestFleetDefaults(t *testing.T) {
	f := mustParse(t, head+oneFleet).Fleets[0]
	equal(t, f.Policy(), fleet.Policy{
		IdleTimeout: time.Minute, Rollout: fleet.RolloutIdle, RolloutBatchSize: 5,
		SpotBreaker: fleet.SpotBreaker{Count: 2, Window: 15 * time.Minute, Recovery: 30 * time.Minute},
	})
	equal(t, f.HourlyPrice, nil)
}

func TestFalseTurnsOff(t *testing.T) {
	c := mustParse(t, withFleet("aws: {image: i}, spotCircuitBreaker: false")+"cost: {report: false}")
	equal(t, c.Fleets[0].Policy().SpotBreaker, fleet.SpotBreaker{Disabled: true})
	equal(t, c.Cost.Report, "no")
}

func TestDefaultsAreMergedUnderEachFleet(t *testing.T) {
	c := mustParse(t, head+`defaults:
  warmCapacity: 2
  labels: {tier: ci, team: x}
  aws: {image: shared, zones: [a, b], tags: {k: v}}
fleets:
  - {id: inherits, warmCapacity: null}
  - {id: changes, WarmCapacity: 0, labels: {team: y}, AWS: {zones: [c], tags: {l: w}}}
  - {id: other, docker: {image: own}}
`)
	var got []string
	for _, f := range c.Fleets {
		got = append(got, fmt.Sprintln(f.Provider, f.WarmCapacity, f.Labels, blockOf(f).Image, blockOf(f).Zones, blockOf(f).Tags))
	}
	equal(t, got, []string{
		"aws 2 map[team:x tier:ci] shared [a b] map[k:v]\n",
		"aws 0 map[team:y tier:ci] shared [c] map[k:v l:w]\n",
		"docker 2 map[team:x tier:ci] own [] map[]\n",
	})
}

func TestSettingsThatDoNothingWarn(t *testing.T) {
	c := mustParse(t, withFleet("aws: {image: i}, spec: {architecture: arm64}")+"limits: [{labels: {no: one}, maxRunners: 1}]")
	wantProblems(t, &config.Error{Problems: c.Warnings}, "line 5: fleets[0].spec.architecture: differs", "line 6: limits[0].labels: no fleet")
}

func TestEffectiveConfigIsRedactedAndLoadsAgain(t *testing.T) {
	c := mustParse(t, everything)
	printed := effective(t, c)
	if strings.Contains(printed, "marker") {
		t.Errorf("a secret shows in %s", printed)
	}
	for _, want := range []string{`"pollTimeout":"30s"`, `"size":"small"`, `"idleTimeout":"0s"`, `"KEY":"[redacted]"`, `"preInstall":"[redacted]"`, `"zones":["1","2"]`, `"logs":false`} {
		if !strings.Contains(printed, want) {
			t.Errorf("no %s in %s", want, printed)
		}
	}
	equal(t, effective(t, mustParse(t, printed)), printed)
}

func TestSchema(t *testing.T) {
	text, err := config.Schema(factories(nil))
	must(t, err)
	var schema jsonschema.Schema
	must(t, json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(nil)
	must(t, err)
	for text, valid := range map[string]bool{
		everything:                             true,
		effective(t, mustParse(t, everything)): true,
		withFleet("gcp: null, spotCircuitBreaker: false") + "awsRegion: r": true,
		head:                              false,
		head + "fleets: [{}]":             false,
		withFleet("aws: {imag: i}"):       false,
		withFleet("idleTimeout: soon"):    false,
		withFleet("warmCapacity: plenty"): false,
	} {
		var value any
		must(t, yaml.Unmarshal([]byte(text), &value))
		if err := resolved.Validate(value); (err == nil) != valid {
			t.Errorf("%s\ngave %v", text, err)
		}
	}
}

func TestPlanIsDueOnceAcrossClockChanges(t *testing.T) {
	for name, tc := range map[string]struct {
		plan  config.ScheduledPlan
		after string
		want  []string
	}{
		"a skipped time runs at the jump": {config.ScheduledPlan{Cron: "30 2 * * *", TimeZone: "Europe/Berlin"}, "2027-03-27T00:00Z",
			[]string{"2027-03-27T01:30Z", "2027-03-28T01:00Z", "2027-03-29T00:30Z"}},
		"several skipped times run once": {config.ScheduledPlan{Cron: "*/20 * * * *", TimeZone: "Europe/Berlin"}, "2027-03-28T00:30Z",
			[]string{"2027-03-28T00:40Z", "2027-03-28T01:00Z", "2027-03-28T01:20Z"}},
		"a repeated time runs once": {config.ScheduledPlan{Cron: "30 1 * * *", TimeZone: "America/New_York"}, "2027-11-07T00:00Z",
			[]string{"2027-11-07T05:30Z", "2027-11-08T06:30Z"}},
		"a restart in the repeated hour": {config.ScheduledPlan{Cron: "30 1 * * *", TimeZone: "America/New_York"}, "2027-11-07T06:10Z",
			[]string{"2027-11-08T06:30Z"}},
		"a skipped midnight": {config.ScheduledPlan{Cron: "@daily", TimeZone: "America/Santiago"}, "2027-09-04T12:00Z",
			[]string{"2027-09-05T04:00Z", "2027-09-06T03:00Z"}},
		"once, in a gap": {config.ScheduledPlan{At: "2027-03-28 02:30", TimeZone: "Europe/Berlin"}, "2027-01-01T00:00Z",
			[]string{"2027-03-28T01:00Z", "0001-01-01T00:00Z"}},
		"once, with an offset": {config.ScheduledPlan{At: "2027-03-28T02:30:00+05:00", TimeZone: "Europe/Berlin"}, "2027-01-01T00:00Z",
			[]string{"2027-03-27T21:30Z"}},
	} {
		t.Run(name, func(t *testing.T) {
			const layout = "2006-01-02T15:04Z"
			at, err := time.Parse(layout, tc.after)
			must(t, err)
			for _, want := range tc.want {
				at = tc.plan.Next(at)
				equal(t, at.UTC().Format(layout), want)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{asYAML, asJSON, everything, utf16LE(asYAML), "a: &a [*a]", "<<: [{id: 1}]\n---\nb", withFleet("<<: {aws: {image: i}}")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse(text)
		if err != nil {
			if e, ok := err.(*config.Error); !ok || len(e.Problems) == 0 { //nolint:errorlint // Parse does not wrap.
				t.Fatalf("got %#v", err)
			}
			return
		}
		effective(t, c)
		for _, f := range c.Fleets {
			must(t, f.Policy().Validate())
		}
	})
}
