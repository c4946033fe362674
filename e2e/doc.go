// Package e2e tests the built relmirror binary against servers on loopback.
//
// Most tests are scripts, a behaviour to a file, in testscript's language
// (github.com/rogpeppe/go-internal/testscript). Those in testdata/script need
// only Go. Those in testdata/installed use other programs, and like Go tests
// with the build tag e2e they run under `make e2e`. To run one script:
//
//	go test ./e2e -run TestScript/NAME
//
// Tests that need faults, signals or loops are written in Go, with the packages
// internal/lab and internal/cli. E2E_BINARY names a binary to test instead of
// building one, and E2E_UPDATE=1 rewrites the files in a script that cmp finds
// out of date.
//
// # A script's world
//
// Each script has a fake upstream that answers for every host, and an empty
// distribution registry at https://mirror.test.
//
//	$MIRROR       the mirror's name
//	$MIRROR_ADDR  its address on loopback
//	$CA_FILE      the authority behind every certificate, also in $SSL_CERT_FILE
//	$TESTDATA     e2e/testdata
//	$EXAMPLES     examples
//
// # Commands
//
// Beside testscript's own:
//
//	exits CODE PROGRAM ARG...   like exec, and the exit code must be CODE
//	cmpdir A B                  the two trees hold the same files and bytes
//	cpdir FROM TO               copy a tree
//	expand FILE...              replace ${NAME} in files by the variable's value
//	lf2cr FILE...               make each line of the files end in CR alone
//	authfile FILE HOST USER PASSWORD...   write a credential file
//	need PROGRAM...             skip if one is not installed; in CI, fail
//
//	upstream seed [-platforms OS/ARCH,...] REF...   put up an image that depends on REF alone
//	upstream seed -list FILE    the same for each line of FILE
//	upstream move [-platforms OS/ARCH,...] REF      point the tag at a new image
//	upstream deny REPOSITORY
//	upstream login HOST USER PASSWORD               close HOST to anyone else
//
//	mirror start [-host HOST] [-plain] [-auth basic|token] [-no-delete]
//	                            start an empty one, which the commands now address;
//	                            its account is $MIRROR_USER and $MIRROR_PASSWORD
//	mirror use HOST             address an earlier one again
//	mirror put REF              push an image as another tool would
//	[!] mirror matches REF SOURCE   REF is whole, and has the digest of upstream's SOURCE
//	mirror damage REF           flip a bit in the image's top layer
//	mirror lose REF             remove that layer from the repository
//	mirror gc                   run garbage-collect --delete-untagged
//
//	publish chart DIR REPOSITORY   put a chart into https://HOST/PATH or oci://HOST/PATH
//	publish file FILE URL
//	publish folder DIR REF         push the files as a Flux artifact
//	publish stop                   stop the web servers
//	installs CONTROLLER FILE...    have the real helm render, from the mirror, each chart that the objects
//	                               in the files install; print "RELEASE IMAGE" lines, and check each image
//
// seed, move and put leave the last image's digest in $DIGEST. These work on
// upstream and on mirror:
//
//	[!] SERVER has REF            every manifest and blob of REF is there; negated, REF is absent
//	[!] SERVER has REF DIGEST     REF is whole, and has that digest; negated, another
//	SERVER digest REF NAME        set a variable to REF's digest
//	SERVER tags REPOSITORY        print the tags, for stdout to match
//	SERVER remove REF             delete a tag, or a manifest or blob by digest
//	SERVER stop
//	SERVER resume
//	SERVER reset                  forget the requests and connections so far
//	[!] SERVER requests N [METHOD] [KIND]   there were N; KIND is a lab.Kind such as manifest or cdn
//	[!] SERVER writes N
//	[!] SERVER connections N      attempts to connect, refused ones too
//
// A test file adds a command by putting it in scriptCommands from an init
// function; worldOf gives it the script's lab.
package e2e
