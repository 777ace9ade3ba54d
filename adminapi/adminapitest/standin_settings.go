package adminapitest

import (
	"cmp"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/superplanehq/fleet-manager/bootstrap"
)

// settings are the real runner's variables and flags.
type settings struct {
	url, token    string
	home, workDir string
	maxSeconds    int
	tagRecords    []string
	tags          bootstrap.Tags
	printVersion  bool
}

func parseSettings(opts RunnerOptions) (*settings, error) {
	env := func(name string) (value string) {
		if opts.LookupEnv != nil {
			value, _ = opts.LookupEnv(name)
		}
		return value
	}
	s := &settings{home: env("HOME"), token: env("RUNNER_REGISTRATION_TOKEN"), tagRecords: []string{env("RUNNER_TAGS")}}
	maxSeconds, _ := strconv.Atoi(env("RUNNER_MAX_EXECUTION_SECONDS")) // A bad number means the default.

	flags := flag.NewFlagSet("runner", flag.ContinueOnError)
	flags.SetOutput(opts.Stderr)
	flags.StringVar(&s.url, "url", env("RUNNER_API_URL"), "base URL of the server, without /runner/v1")
	// StringVar would print the variable's value as the default in the usage text.
	flags.Func("registration-token", "single-use registration token", func(v string) error { s.token = v; return nil })
	for _, name := range []string{"tag", "tags"} {
		flags.Func(name, "key=value pairs, as one CSV record", func(v string) error { s.tagRecords = append(s.tagRecords, v); return nil })
	}
	flags.StringVar(&s.workDir, "task-work-directory", cmp.Or(env("RUNNER_TASK_WORK_DIRECTORY"), s.home, "."), "where tasks run")
	flags.IntVar(&s.maxSeconds, "max-execution-seconds", maxSeconds, "longest time for a task; 0 means an hour")
	flags.BoolVar(&s.printVersion, "version", false, "print the version and exit")
	const ignored = "accepted and ignored"
	flags.Bool("tags-from-ec2-metadata", false, ignored)
	flags.Bool("tags-from-gcp-metadata", false, ignored)
	flags.Bool("reset-task-home", false, ignored)
	flags.String("spool-directory", "", ignored)
	flags.Int("log-chunk-bytes", 0, ignored)
	flags.Int("log-spool-max-bytes", 0, ignored)
	return s, flags.Parse(opts.Args)
}

// complete checks the settings and merges the tags.
func (s *settings) complete() error {
	s.url = strings.TrimRight(s.url, "/")
	switch {
	case !strings.HasPrefix(s.url, "http://") && !strings.HasPrefix(s.url, "https://"):
		return errors.New("set RUNNER_API_URL or --url to an http:// or https:// URL")
	case s.token == "":
		return errors.New("set RUNNER_REGISTRATION_TOKEN or --registration-token")
	}
	if s.home != "" {
		if _, err := os.Stat(s.home); err != nil {
			return fmt.Errorf("HOME must exist: %w", err)
		}
	}
	s.tags = bootstrap.Tags{}
	for _, record := range s.tagRecords {
		if err := s.addTags(record); err != nil {
			return fmt.Errorf("tags %q: %w", record, err)
		}
	}
	return nil
}

func (s *settings) addTags(record string) error {
	if record == "" {
		return nil
	}
	// As in the real runner, a lone pair is not read as CSV.
	pairs := []string{strings.Trim(record, `"`)}
	if strings.Count(record, "=") != 1 {
		var err error
		if pairs, err = csv.NewReader(strings.NewReader(record)).Read(); err != nil {
			return err
		}
	}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("%q is not key=value", pair)
		}
		s.tags[key] = value
	}
	return nil
}

func (s *settings) taskLimit() time.Duration {
	if s.maxSeconds <= 0 {
		return time.Hour
	}
	return time.Duration(s.maxSeconds) * time.Second
}
