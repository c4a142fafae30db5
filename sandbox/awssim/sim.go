package awssim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
)

// Sim is one simulated account. It is safe for concurrent use.
type Sim struct {
	config                                Config
	region, account, partition, dnsSuffix string
	admin                                 *principal

	wake, closed, stopped chan struct{}
	closeOnce             sync.Once

	// mu guards everything below. Take it with lock, which also runs what has fallen due.
	mu          sync.Mutex
	offset      time.Duration
	timers      []timer
	hooks       []func()
	ids, chance *rand.Rand
	delays      Delays
	quotas      Quotas

	watchAuthorizations func(Authorization)

	faultState
	callLog
	iamState
	stsState
	eksState
	ec2State
	commitmentState
	ecrState
	queues         map[string]*queue
	queueNamesHeld map[string]time.Time
	keys           map[string]*document
	rules          map[string]*rule
	parameters     map[string]*parameter
	replies        map[string]idempotentReply
}

type timer struct {
	due time.Time
	run func()
}

var (
	regionPattern  = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+$`)
	accountPattern = regexp.MustCompile(`^\d{12}$`)
)

// New makes an account with no cluster and no network. Close it when done.
func New(config Config) (*Sim, error) {
	s := &Sim{
		config:         config,
		region:         cmp.Or(config.Region, "us-east-1"),
		account:        cmp.Or(config.Account, "111122223333"),
		wake:           make(chan struct{}, 1),
		closed:         make(chan struct{}),
		stopped:        make(chan struct{}),
		ids:            rand.New(rand.NewPCG(config.Seed, 1)),
		chance:         rand.New(rand.NewPCG(config.Seed, 2)),
		delays:         config.Delays,
		queues:         map[string]*queue{},
		queueNamesHeld: map[string]time.Time{},
		keys:           map[string]*document{},
		rules:          map[string]*rule{},
		parameters:     map[string]*parameter{},
		replies:        map[string]idempotentReply{},
		ecrState:       ecrState{map[string]*repository{}, map[string]registryLogin{}},
	}
	if !regionPattern.MatchString(s.region) {
		return nil, fmt.Errorf("%q is not a region name, such as us-east-1", s.region)
	}
	if !accountPattern.MatchString(s.account) {
		return nil, fmt.Errorf("%q is not an account id of twelve digits", s.account)
	}
	s.partition, s.dnsSuffix = partitionOf(s.region)
	s.initSTS()
	s.initEKS()
	if err := cmp.Or(s.initIAM(), s.initEC2()); err != nil {
		return nil, err
	}
	go s.run()
	return s, nil
}

func partitionOf(region string) (partition, dnsSuffix string) {
	for _, p := range [][3]string{
		{"cn-", "aws-cn", "amazonaws.com.cn"},
		{"us-gov-", "aws-us-gov", "amazonaws.com"},
		{"us-iso-", "aws-iso", "c2s.ic.gov"},
		{"us-isob-", "aws-iso-b", "sc2s.sgov.gov"},
		{"eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"},
		{"us-isof-", "aws-iso-f", "csp.hci.ic.gov"},
		{"eusc-", "aws-eusc", "amazonaws.eu"},
	} {
		if strings.HasPrefix(region, p[0]) {
			return p[1], p[2]
		}
	}
	return "aws", "amazonaws.com"
}

// Close ends long polls and held calls, and waits for a running hook. No hook is called afterwards.
func (s *Sim) Close() {
	s.closeOnce.Do(func() { close(s.closed) })
	<-s.stopped
}

// Region is the one region that is simulated.
func (s *Sim) Region() string { return s.region }

// Account is the account's id.
func (s *Sim) Account() string { return s.account }

// Partition is the region's partition, as in ARNs.
func (s *Sim) Partition() string { return s.partition }

// Admin gives the keys of the administrator, to whom no policy applies.
func (s *Sim) Admin() Credentials { return s.admin.Credentials }

// SetDelays replaces the delays for whatever happens from now on.
func (s *Sim) SetDelays(delays Delays) {
	defer s.lock()()
	s.delays = delays
}

// SetQuotas replaces the quotas.
func (s *Sim) SetQuotas(quotas Quotas) {
	defer s.lock()()
	s.quotas = quotas
}

// Advance moves AWS's clock forward. Signatures are still judged by the real one.
func (s *Sim) Advance(by time.Duration) {
	defer s.lock()()
	s.offset += by
	s.runDue()
	s.signal()
}

func (s *Sim) now() time.Time { return time.Now().Add(s.offset) }

func (s *Sim) lock() (unlock func()) {
	s.mu.Lock()
	s.runDue()
	return s.mu.Unlock
}

// unlocked lets go of the lock, which the caller holds, for something slow.
func (s *Sim) unlocked(wait func()) {
	s.mu.Unlock()
	defer s.lock()
	wait()
}

func (s *Sim) runDue() {
	for len(s.timers) > 0 && !s.timers[0].due.After(s.now()) {
		next := s.timers[0]
		s.timers = s.timers[1:]
		next.run()
	}
}

// after runs a function later, under the lock. Even with no delay the current call does not see its effect.
func (s *Sim) after(delay time.Duration, run func()) {
	due := s.now().Add(delay)
	at := sort.Search(len(s.timers), func(i int) bool { return s.timers[i].due.After(due) })
	s.timers = slices.Insert(s.timers, at, timer{due, run})
	if at == 0 {
		s.signal()
	}
}

// callHook queues a call of one of Config's hooks, to be made without the lock.
func callHook[T any](s *Sim, hook func(T), argument T) {
	if hook != nil {
		s.hooks = append(s.hooks, func() { hook(argument) })
		s.signal()
	}
}

func (s *Sim) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// run keeps time moving while nobody calls, and calls the hooks.
func (s *Sim) run() {
	defer close(s.stopped)
	for {
		unlock := s.lock()
		hooks := s.hooks
		s.hooks = nil
		var due <-chan time.Time
		if len(s.timers) > 0 {
			due = time.After(s.timers[0].due.Sub(s.now()))
		}
		unlock()
		for _, hook := range hooks {
			hook()
		}
		select {
		case <-s.closed:
			return
		case <-s.wake:
		case <-due:
		}
	}
}

func seconds[T int | int32 | float64](n T) time.Duration {
	return time.Duration(float64(n) * float64(time.Second))
}

// arn names a resource of this account and region.
func (s *Sim) arn(service, resource string) string {
	region := s.region
	if service == "iam" || service == "sts" {
		region = ""
	}
	return "arn:" + s.partition + ":" + service + ":" + region + ":" + s.account + ":" + resource
}

// newID makes an id in EC2's style, such as i-0123456789abcdef0.
func (s *Sim) newID(prefix string) string { return fmt.Sprintf("%s-0%016x", prefix, s.ids.Uint64()) }

// newUniqueID makes an id in IAM's style, such as AROA0123456789ABCDEF0.
func (s *Sim) newUniqueID(prefix string) string {
	return fmt.Sprintf("%s%016X", prefix, s.ids.Uint64())
}
