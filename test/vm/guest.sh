#!/usr/bin/env bash
# Runs as root inside the virtual machine. Three users watch with llmtop while servers die in
# every way that it should tell apart. What they saw is written to the third disk, as a tar file.
#
# It calls the kernel's OOM killer, so it refuses to run anywhere else.
[ "$(cat /etc/hostname)" = llmtop-vm ] || exit 1
# Podman's containers inherit this, and with the lowest value the kernel would never kill them.
echo 0 >/proc/self/oom_score_adj
export HOME=/root PATH=/usr/bin:/usr/sbin LC_ALL=C.UTF-8

# The servers look for their libraries under the path that they were installed at, which is $lab.
. /lab/settings
mkdir -p "$lab"
mount --bind /lab "$lab"
llama="$lab/llama-newest/bin/llama-server -m /lab/model.gguf -t 1 -c 512 --no-warmup --threads-http 2"
ollama=$lab/$ollama_release/bin/ollama
binds="-v /usr:/usr:ro -v /lab:/lab:ro -v $lab:$lab:ro"
users=(root admin plain)
out=/run/out
port=8100
started=$(date +%s)

# ---- Starting servers. Each scenario has a server of its own, called $name, on $port.

until_true() {
	local deadline=$((SECONDS + 90))
	while ((SECONDS < deadline)); do
		"$@" && return
		sleep 0.5
	done
	echo "FAILED: $name gave up waiting for: $*" | tee -a $out/failures
}
answers() { curl -sf -m 5 -o /dev/null "127.0.0.1:$port$1"; }
# Each user's llmtop has to have met the server's process before it dies.
noticed() {
	local user
	local -A lines
	for user in "${users[@]}"; do lines[$user]=$(wc -l <"$out/$user.json"); done
	for user in "${users[@]}"; do until_true has_lines "$out/$user.json" $((lines[$user] + 3)); done
}
has_lines() { [ "$(wc -l <"$1")" -ge "$2" ]; }
ready() {
	until_true answers "$1"
	victim=$(pgrep -nf -- "^$lab.*--port $port")
	noticed
}
# again takes up the server of the scenario before.
again() {
	port=$((port - 1))
	ready /health
}

in_unit() {
	systemd-run -q --unit "$name" "$@" $llama --port $port
	ready /health
}
in_docker() {
	docker run -d --name "$name" -p 127.0.0.1:$port:$port $binds "$@" empty $llama --host 0.0.0.0 --port $port >/dev/null
	ready /health
}
in_podman() {
	systemd-run -q --scope podman run -d --name "$name" --network host $binds "$@" --rootfs /srv/empty:O $llama --port $port >/dev/null
	ready /health
}
in_quadlet() {
	cat >"/etc/containers/systemd/$name.container" <<-END
		[Container]
		ContainerName=$name
		Rootfs=/srv/empty:O
		PodmanArgs=$binds $*
		PublishPort=127.0.0.1:$port:$port
		Exec=$llama --host 0.0.0.0 --port $port
		[Service]
		Slice=${slice:-system.slice}
	END
	systemctl daemon-reload
	systemctl start "$name"
	ready /health
}
in_shell() {
	systemd-run -q --scope --unit "$name" sh -c "$llama --port $port >/dev/null 2>&1; sleep 60" &
	ready /health
}

# The unit is what Ollama's install script writes, as far as that matters here.
ollama_in_unit() {
	systemd-run -q --unit "$name" -p User=ollama -p Restart=always -p RestartSec=3 \
		-E OLLAMA_HOST=127.0.0.1:$port -E OLLAMA_NO_CLOUD=1 -E OLLAMA_NUM_PARALLEL=2 "$@" "$ollama" serve
	load_model
}
ollama_options() { echo --name "$name" --network host $binds -e HOME=/tmp -e OLLAMA_HOST=127.0.0.1:$port -e OLLAMA_NO_CLOUD=1; }
ollama_in_docker() {
	docker run -d $(ollama_options) "$@" empty "$ollama" serve >/dev/null
	load_model
}
ollama_in_podman() {
	systemd-run -q --scope podman run -d $(ollama_options) "$@" --rootfs /srv/empty:O "$ollama" serve >/dev/null
	load_model
}
load_model() {
	until_true answers /api/version
	OLLAMA_HOST=127.0.0.1:$port "$ollama" create tiny -f /run/Modelfile >/dev/null 2>&1
	curl -s -o /dev/null 127.0.0.1:$port/api/generate \
		-d '{"model":"tiny","prompt":"a","stream":false,"options":{"num_ctx":512,"num_predict":1}}'
	main=$(pgrep -nx ollama)
	victim=$(pgrep -nP "$main")
	noticed
}

# ---- Ending them.

group_of() { echo "/sys/fs/cgroup$(cut -d: -f3 "/proc/$1/cgroup")"; }
ended() { [ ! -e "/proc/$victim/fd/1" ]; }
# The victim takes memory by its own hand, as it holds a request's body.
overfill() {
	local its_port
	its_port=$(tr '\0' ' ' <"/proc/$victim/cmdline" | sed 's/.*--port \([0-9]*\).*/\1/')
	curl -s -m 40 -o /dev/null -X POST -H 'Expect:' -H 'Content-Type: application/json' -T /run/body "127.0.0.1:$its_port/tokenize"
}
machine_kills() {
	echo 1000 >"/proc/$victim/oom_score_adj"
	echo f >/proc/sysrq-trigger
}
# systemd-oomd acts only where the kernel also reclaims, so the group is given some page cache.
oomd_kills() {
	local group
	group=$(group_of "$victim")
	(
		echo $BASHPID >"$group/cgroup.procs"
		head -c 16M /dev/zero >"/var/tmp/$name"
	)
	sync
	group=${group%/libpod-payload-*}
	systemctl set-property --runtime "$(basename "$group")" MemoryHigh=48M
	overfill &
}
# Its code is overwritten with a store to address 0, which the kernel logs as it would a real fault.
segfault() {
	local next
	kill -STOP "$victim"
	next=$(awk '{ print $NF }' "/proc/$victim/syscall")
	printf '\x88\x04\x25\0\0\0\0' | dd of="/proc/$victim/mem" bs=1 seek=$((next - 2)) conv=notrunc status=none
	kill -CONT "$victim"
}
# Another program is killed at its own limit, in the same slice and at the same moment.
beside_a_kill() {
	local before
	before=$(grep oom_kill /proc/vmstat)
	systemd-run -q --no-block --collect -p MemoryMax=8M tail /dev/zero
	while [ "$(grep oom_kill /proc/vmstat)" = "$before" ]; do sleep 0.05; done
	"$@"
}

# A run that is cut short leaves what it had.
save() { tar -C $out -cf /dev/vdc --warning=no-file-changed . && sync /dev/vdc; }

# scenario NAME 'START' 'END' notes when it ran and whom it ended, so that the test can tell whose each event is.
scenario() {
	name=$1
	[[ $name =~ $only ]] || return
	port=$((port + 1))
	echo "$(date +%T) $name"
	eval "$2"
	local began
	began=$(date +%s.%N)
	eval "$3"
	until_true ended
	noticed
	echo "$name $began $port $victim" >>$out/scenarios
	save
}

# ---- The run.

mkdir -m 777 $out
: >$out/failures
mkdir -p /srv/empty/{usr,tmp,etc} /etc/containers/systemd /run/systemd/{system,oomd.conf.d}
chmod 1777 /srv/empty/tmp
for link in bin lib lib64; do ln -s usr/$link /srv/empty/$link; done
printf 'FROM /lab/model.gguf\nPARAMETER num_thread 1\n' >/run/Modelfile
printf '[OOM]\nDefaultMemoryPressureDurationSec=8s\n' >/run/systemd/oomd.conf.d/soon.conf
printf '[Slice]\nManagedOOMMemoryPressure=kill\nManagedOOMMemoryPressureLimit=20%%\n' >/run/systemd/system/pressed.slice
truncate -s 99M /run/body
# Page cache is charged to whoever reads it first, which should be no server.
$llama --version >/dev/null 2>&1
cat "$ollama" /lab/model.gguf >/dev/null
systemctl daemon-reload
systemctl restart systemd-oomd
systemctl start docker podman.socket
tar -C /srv/empty -c . | docker import - empty >/dev/null

as() { systemd-run -q --uid "$1" -p OOMScoreAdjust=-500 -p "StandardOutput=truncate:$out/$2" -p "StandardError=append:$out/errors" "${@:3}"; }
for user in "${users[@]}"; do
	: >"$out/$user.json"
	as "$user" "$user.json" --unit "watch-$user" /lab/llmtop watch --json --record "$out/$user.jsonl.gz"
done
name=start
for user in "${users[@]}"; do until_true test -s "$out/$user.json"; done

scenario unit-limit 'in_unit -p MemoryMax=64M' overfill
scenario unit-machine 'in_unit -p MemoryMax=400M' machine_kills
scenario unit-oomd 'in_unit --slice pressed' oomd_kills
scenario ollama-runner-limit 'ollama_in_unit -p MemoryMax=100M' overfill
scenario docker-limit 'in_docker -m 64m' overfill
scenario docker-machine 'in_docker -m 400m' machine_kills
scenario docker-oomd 'in_docker --cgroup-parent pressed.slice' oomd_kills
scenario docker-runner-limit 'ollama_in_docker -m 100m' overfill
scenario podman-limit 'in_podman -m 64m' overfill
scenario podman-machine 'in_podman -m 400m' machine_kills
scenario podman-runner-limit 'ollama_in_podman -m 100m' overfill
scenario quadlet-limit 'in_quadlet -m 64m' overfill
scenario quadlet-machine 'in_quadlet -m 400m' machine_kills
scenario quadlet-oomd 'slice=pressed.slice in_quadlet' oomd_kills
scenario ollama-runner-machine 'ollama_in_unit -p OOMPolicy=continue' machine_kills
scenario ollama-main-machine 'ollama_in_unit -p Restart=no' 'victim=$main; machine_kills'
scenario docker-whole-group 'ollama_in_docker -m 100m; echo 1 >$(group_of $main)/memory.oom.group' overfill
scenario shell-machine in_shell machine_kills
scenario shell-segfault in_shell segfault

scenario unit-restart 'in_unit -p MemoryMax=400M' 'beside_a_kill systemctl restart $name'
scenario unit-stop again 'beside_a_kill systemctl stop unit-restart'
scenario unit-kill9 'in_unit -p MemoryMax=400M' 'beside_a_kill kill -9 $victim'
scenario docker-restart 'in_docker -m 400m' 'beside_a_kill docker restart $name >/dev/null'
scenario docker-stop again 'beside_a_kill docker stop docker-restart >/dev/null'
scenario docker-kill9 'in_docker -m 400m' 'beside_a_kill kill -9 $victim'
scenario podman-kill9 'in_podman -m 400m' 'beside_a_kill kill -9 $victim'
scenario podman-stop 'in_podman -m 400m' 'beside_a_kill podman stop $name >/dev/null'
scenario quadlet-stop 'in_quadlet -m 400m' 'beside_a_kill systemctl stop $name'
scenario shell-kill in_shell 'beside_a_kill kill $victim'

sleep 10
for user in "${users[@]}"; do systemctl stop "watch-$user"; done

# Afterwards, with no history: only what the machine itself still shows. Then with the recording as the history.
for user in "${users[@]}"; do
	as "$user" "$user-later.json" --wait /lab/llmtop watch --json --count 8 --record "$out/$user-later.jsonl.gz"
	as "$user" "$user-traces.json" --wait /lab/llmtop events --json
	save
	history=$(eval echo "~$user")/.local/state/llmtop/history
	runuser -u "$user" -- mkdir -p "$history"
	install -o "$user" "$out/$user.jsonl.gz" "$history/1-$(date -u -d "@$started" +%Y%m%dT%H%M%SZ).jsonl.gz"
	as "$user" "$user-events.json" --wait /lab/llmtop events --json
done
journalctl -o short-unix --no-pager >$out/journal.txt
save
echo "$(date +%T) done"
