// Package drift decides whether a node still is what its pool and class ask for, and names the field
// responsible when it is not. It is pure.
//
// A claim carries a digest of each setting that it was launched with. Digests are taken over meaning:
// order, spelling and unset defaults do not count, and a setting that is unset leaves no trace. A
// release that adds a field therefore changes no existing stamp.
package drift

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// HashVersion marks our hashes. Karpenter's versions are all "v" and a number, so each controller
// recognises the other's hashes as foreign and adopts them instead of comparing.
const HashVersion = "joiner-1"

// scheme is the set of annotations that record one kind of parent.
type scheme struct{ hash, version, fields string }

var (
	poolScheme  = scheme{v1.AnnotationNodePoolHash, v1.AnnotationNodePoolHashVersion, "joiner.dev/nodepool-fields"}
	classScheme = scheme{v1.AnnotationNodeClassHash, v1.AnnotationNodeClassHashVersion, "joiner.dev/ec2nodeclass-fields"}
)

// PoolStamp returns the annotations that record the pool on a new claim.
func PoolStamp(pool *v1.NodePool) map[string]string {
	stamp := poolScheme.stamp(poolFields(pool))
	stamp[annotationTemplate] = recordOf(pool).encode()
	return stamp
}

// ClassStamp returns the annotations that record the class on a claim that is being launched.
func ClassStamp(class *awsv1.EC2NodeClass) map[string]string {
	return classScheme.stamp(classFields(class))
}

// PoolHash returns the annotations that the pool itself carries. They tell another controller that
// the claims' hashes are not its own.
func PoolHash(pool *v1.NodePool) map[string]string { return poolScheme.parent(poolFields(pool)) }

// ClassHash is PoolHash for a class.
func ClassHash(class *awsv1.EC2NodeClass) map[string]string {
	return classScheme.parent(classFields(class))
}

// Adopt returns the annotations to set on a claim that another controller stamped, or none did; it
// is empty for a claim of ours. The claim is taken to be current, unless it is already marked as
// drifted: then it keeps its foreign hash, which can never match. Pool and class may be nil.
func Adopt(claim *v1.NodeClaim, subject Subject) map[string]string {
	patch := map[string]string{}
	adopt := func(s scheme, stamp func() map[string]string) {
		switch {
		case claim.Annotations[s.version] == HashVersion:
		case condition.IsTrue(claim, v1.ConditionDrifted) && claim.Annotations[s.hash] != "":
			patch[s.version], patch[s.fields] = HashVersion, ""
		default:
			maps.Copy(patch, stamp())
		}
	}
	if subject.Pool != nil {
		adopt(poolScheme, func() map[string]string { return PoolStamp(subject.Pool) })
	}
	if subject.Class != nil && condition.IsTrue(claim, v1.ConditionLaunched) {
		adopt(classScheme, func() map[string]string { return ClassStamp(subject.Class) })
		recorded, current := claim.Annotations[annotationClusterCA], ClusterCAStamp(subject.ClusterCA)
		if recorded != current[annotationClusterCA] && (recorded == "" || recorded == caDigest(subject.ClusterCA)) {
			maps.Copy(patch, current)
		}
	}
	return patch
}

// fields holds a digest for each setting that is set, by its path.
type fields map[string]string

func (f fields) encode() string {
	entries := make([]string, 0, len(f))
	for _, path := range slices.Sorted(maps.Keys(f)) {
		entries = append(entries, path+"="+f[path])
	}
	return strings.Join(entries, ",")
}

func decodeFields(text string) fields {
	f := fields{}
	for entry := range strings.SplitSeq(text, ",") {
		if path, digest, ok := strings.Cut(entry, "="); ok {
			f[path] = digest
		}
	}
	return f
}

// hash is a 64-bit number in decimal, the form that Karpenter's users see.
func (f fields) hash() string {
	sum := sha256.Sum256([]byte(f.encode()))
	return strconv.FormatUint(binary.BigEndian.Uint64(sum[:]), 10)
}

func (f fields) differences(other fields) []string {
	var paths []string
	for path, digest := range f {
		if other[path] != digest {
			paths = append(paths, path)
		}
	}
	for path := range other {
		if _, both := f[path]; !both {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

func (s scheme) parent(f fields) map[string]string {
	return map[string]string{s.hash: f.hash(), s.version: HashVersion}
}

func (s scheme) stamp(f fields) map[string]string {
	stamp := s.parent(f)
	stamp[s.fields] = f.encode()
	return stamp
}

// compare reports whether the claim was stamped with other settings, and which if that is known.
func (s scheme) compare(claim *v1.NodeClaim, current fields) (changed []string, drifted bool) {
	hash := claim.Annotations[s.hash]
	if claim.Annotations[s.version] != HashVersion || hash == "" || hash == current.hash() {
		return nil, false
	}
	if recorded := decodeFields(claim.Annotations[s.fields]); recorded.hash() == hash {
		changed = recorded.differences(current)
	}
	return changed, true
}
