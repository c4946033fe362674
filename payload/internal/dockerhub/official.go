// Package dockerhub knows Docker Hub's Official Images, which are named by one word.
package dockerhub

import (
	"slices"
	"strings"
)

// IsOfficial reports whether name is one of the Official Images that clusters run.
func IsOfficial(name string) bool {
	_, found := slices.BinarySearch(official, name)
	return found
}

//nolint:misspell // Mosquitto is a name.
var official = slices.Sorted(strings.FieldsSeq(`adminer aerospike almalinux alpine amazoncorretto amazonlinux arangodb archlinux bash buildpack-deps busybox
	caddy cassandra centos chronograf clickhouse clojure composer consul couchbase couchdb crate dart debian docker drupal
	eclipse-mosquitto eclipse-temurin elasticsearch elixir emqx erlang fedora flink fluentd gcc ghost golang gradle groovy haproxy
	haskell hello-world httpd ibmjava influxdb irssi java jenkins jetty joomla jruby julia kapacitor kibana kong logstash mariadb
	matomo maven mediawiki memcached mongo mongo-express mono mysql nats nats-streaming neo4j nextcloud nginx node notary odoo
	openjdk oraclelinux orientdb percona perl photon php phpmyadmin postgres pypy python r-base rabbitmq redis redmine registry
	rethinkdb rockylinux ros ruby rust sapmachine sentry solr sonarqube spark storm swift telegraf tomcat tomee traefik ubuntu
	varnish vault websphere-liberty wordpress xwiki zookeeper`))
