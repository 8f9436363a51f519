#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The commands of the decoy shell that mostly print facts. Only that shell runs this file.
#
# The comment after a function's brace gives its options, as a struct command does ("-" for none),
# and each that is given sets opt_LETTER. With no comment, the function gets every argument.
# scripts.c sets the other variables. $services has a line for each open port: its number, and the
# process id, unit, program, user and command. A name that starts with _ is a helper.
# shellcheck disable=SC2154,SC2317

_fail() {
    echo "$2" >&2
    exit "$1"
}

# Sets $host and $port from a URL or user@host.
_target() {
    host=${1#*://} port=$2
    [[ $1 == https://* ]] && port=443
    host=${host%%/*}
    host=${host##*@}
    [[ $host == *:* ]] && port=${host##*:} host=${host%:*}
    why='No route to host'
    [[ $host == localhost || $host == 127.* ]] && why='Connection refused'
}

_processes() {
    local since
    since=$(date -d "$booted" +%b%d)
    echo "root 1 0 $since ? systemd /sbin/init
root 2 0 $since ? kthreadd [kthreadd]
root 214 1 $since ? systemd-journal /lib/systemd/systemd-journald
root 502 1 $since ? cron /usr/sbin/cron -f -P
syslog 517 1 $since ? rsyslogd /usr/sbin/rsyslogd -n -iNONE"
    while read -r _ pid _ name user command; do
        echo "$user $pid 1 $since ? $name $command"
    done <<<"$services"
    since=$(date -d "$started" +%H:%M)
    echo "$me $PPID 648 $since ? sshd sshd: $me@${terminal/\?/notty}
$me $$ $PPID $since $terminal bash -bash
$me $(($$ + 14)) $$ $since $terminal $program $program"
}

_uptime() {
    echo " $(date +%T) up $uptime_days days, $(date +%k:%M),  1 user,  load average: 0.08, 0.11, 0.09"
}

ps() { # aAefFHlwxo:p:u: sort=S: forest=H no-headers=N
    local columns=pid,tty,time,cmd mine=1 order=-k3,3n
    [[ $opt_a$opt_A$opt_e$opt_x$opt_p$opt_u$1 ]] && mine=
    [[ $opt_f$opt_F ]] && columns=uid,pid,ppid,c,stime,tty,time,args
    if [[ $1 == *u* || $opt_u == x* ]]; then
        columns=user,pid,%cpu,%mem,vsz,rss,tty,stat,start,time,command opt_u=
    fi
    [[ $opt_S == *mem || $opt_S == *rss ]] && order=-k1,1n
    [[ $opt_S == -* && $opt_S != *cpu ]] && order+=r
    _processes | awk '{ print 3000 + $2 * 7919 % 40000, $0 }' | sort "$order" | awk -v columns="${opt_o:-$columns}" -v mine="$mine" -v shell=$$ \
        -v pid="$opt_p" -v user="$opt_u" -v bare="$opt_N" '
        BEGIN {
            n = split(tolower(columns), wanted, ",")
            split("user -8 uid -8 pid 7 ppid 7 c 2 %cpu 4 %mem 4 pcpu 4 pmem 4 vsz 6 rss 5 tty -8 " \
                  "stat -4 start 5 stime 5 time 8 cmd -1 comm -15 args -1 command -1", pairs, " ")
            for (i = 1; i in pairs; i += 2) width[pairs[i]] = pairs[i + 1]
            for (i = 1; i <= n; i++) {
                if (sub(/=$/, "", wanted[i])) bare = 1
                if (!(wanted[i] in width)) {
                    print "error: unknown user-defined format specifier \"" wanted[i] "\"" >"/dev/stderr"
                    exit 1
                }
            }
            if (width[wanted[n]] < 0) width[wanted[n]] = -1
            for (i = 1; i <= n && !bare; i++)
                printf "%" width[wanted[i]] "s%s", wanted[i] == "args" ? "CMD" : toupper(wanted[i]), i < n ? " " : "\n"
        }
        { v["rss"] = $1; sub(/^[^ ]+ /, "") }
        (!mine || $2 >= shell) && (pid == "" || $2 == pid) && (user == "" || $1 == user) {
            v["user"] = v["uid"] = $1; v["pid"] = $2; v["ppid"] = $3; v["start"] = v["stime"] = $4
            v["tty"] = $5; v["comm"] = $6; v["c"] = 0; v["%cpu"] = v["pcpu"] = "0.0"
            v["vsz"] = v["rss"] * 4 + 6012
            v["%mem"] = v["pmem"] = sprintf("%.1f", v["rss"] / 79951); v["stat"] = $2 > shell ? "R+" : "Ss"
            v["time"] = sprintf("%s:%02d", columns ~ /stat,start/ ? "0" : "00:00", $2 < 2000 ? $2 % 59 : 0)
            for (i = 0; i < 6; i++) sub(/^[^ ]+ /, "")
            v["args"] = v["command"] = v["cmd"] = $0
            for (i = 1; i <= n; i++) printf "%" width[wanted[i]] "s%s", v[wanted[i]], i < n ? " " : "\n"
        }'
}

pgrep() { # aflx
    local status=1
    while read -r _ pid _ _ _ name command; do
        if [[ $name != pgrep && ($name =~ $1 || ($opt_f && $command =~ $1)) ]]; then
            echo "$pid${opt_l:+ $name}${opt_a:+ $command}"
            status=0
        fi
    done < <(_processes)
    exit $status
}

top() { # bn:
    echo "top -$(_uptime)"
    free -m
    echo
    ps -eo pid,user,vsz,rss,%cpu,%mem,time,comm
}

kill() {
    local pid=${*: -1} owner
    owner=$(_processes | awk -v pid="$pid" '$2 == pid { print $1 }')
    [[ $owner ]] || _fail 1 "bash: kill: ($pid) - No such process"
    [[ $me == root || $me == "$owner" ]] || _fail 1 "bash: kill: ($pid) - Operation not permitted"
}

ss() { # 46alnptuH
    [[ $opt_H ]] || echo "State  Recv-Q Send-Q  Local Address:Port   Peer Address:Port Process"
    [[ $opt_u && ! $opt_t ]] && exit 0
    while read -r port pid _ name user _; do
        [[ $opt_p && ($me == root || $me == "$user") ]] && name="users:((\"$name\",pid=$pid,fd=3))" || name=
        [[ $opt_l$opt_a ]] && printf 'LISTEN 0      511    %14s:%-5s %13s:*    %s\n' 0.0.0.0 "$port" 0.0.0.0 "$name"
    done <<<"$services"
    [[ $opt_l ]] || printf 'ESTAB  0      0      %14s:22    %13s:%s\n' "$host_address" "$address" 51514
}

netstat() { # 46alnprtu
    [[ $opt_r ]] && exec ip route
    echo "Active Internet connections (only servers)"
    echo "Proto Recv-Q Send-Q Local Address           Foreign Address         State       ${opt_p:+PID/Program name}"
    while read -r port pid _ name user _; do
        [[ $me == root || $me == "$user" ]] && name=$pid/$name || name=-
        printf 'tcp        0      0 %-23s 0.0.0.0:*               LISTEN      %s\n' "0.0.0.0:$port" "${opt_p:+$name}"
    done <<<"$services"
}

ip() {
    local net=${host_address%.*} brief mac=02:${machine:0:2}:${machine:2:2}:${machine:4:2}:${machine:6:2}
    for (( ; ; )); do
        case $1 in
        -br*) brief=1 ;;
        -4 | -c*) ;;
        -*) _fail 255 "Option \"$1\" is unknown, try \"ip -help\"." ;;
        *) break ;;
        esac
        shift
    done
    [[ $2 =~ ^(add|del|set|flush) ]] && _fail 2 "RTNETLINK answers: Operation not permitted"
    case $brief$1 in
    1a* | 1l*) printf '%-16s %-14s %s\n' lo UNKNOWN 127.0.0.1/8 ens5 UP "$host_address/24" ;;
    a* | l*)
        echo "1: lo: <LOOPBACK,UP,LOWER_UP> mtu 65536 qdisc noqueue state UNKNOWN group default qlen 1000
    link/loopback 00:00:00:00:00:00 brd 00:00:00:00:00:00"
        [[ $1 == a* ]] && echo "    inet 127.0.0.1/8 scope host lo"
        echo "2: ens5: <BROADCAST,MULTICAST,UP,LOWER_UP> mtu 9001 qdisc mq state UP group default qlen 1000
    link/ether $mac:$(md5sum <<<"$hostname" | head -c 2) brd ff:ff:ff:ff:ff:ff"
        [[ $1 == l* ]] || echo "    inet $host_address/24 brd $net.255 scope global dynamic ens5"
        ;;
    r*)
        echo "default via $net.1 dev ens5 proto dhcp src $host_address metric 100
$net.0/24 dev ens5 proto kernel scope link src $host_address metric 100"
        ;;
    n*) echo "$net.1 dev ens5 lladdr $mac:01 REACHABLE" ;;
    *) _fail 1 "Object \"$1\" is unknown, try \"ip help\"." ;;
    esac
}

hostname() { # fisI fqdn=f
    if [[ $opt_i$opt_I ]]; then echo "$host_address"; else echo "$hostname${opt_f:+.$domain}"; fi
}

hostnamectl() { # -
    echo " Static hostname: $hostname
         Chassis: vm
      Machine ID: ${machine//-/}
  Virtualization: kvm
Operating System: $os_name
          Kernel: Linux $kernel
    Architecture: x86-64"
}

lsb_release() { # acdirs
    [[ $opt_a$opt_i ]] && printf '%.*b%s\n' $((opt_s ? 0 : 99)) 'Distributor ID:\t' "$os_vendor"
    [[ $opt_a$opt_d ]] && printf '%.*b%s\n' $((opt_s ? 0 : 99)) 'Description:\t' "$os_name"
    [[ $opt_a$opt_r ]] && printf '%.*b%s\n' $((opt_s ? 0 : 99)) 'Release:\t' "$os_version"
    [[ $opt_a$opt_c ]] && printf '%.*b%s\n' $((opt_s ? 0 : 99)) 'Codename:\t' "$os_codename"
    exit 0
}

df() { # hkPT human-readable=h
    local format="%-14s %-$((opt_T ? 6 : 0)).$((opt_T ? 5 : 0))s%9s %8s %9s %4s %s\n" path
    for path; do
        [[ -e $path ]] || _fail 1 "df: $path: No such file or directory"
    done
    if [[ $opt_h ]]; then
        set -- "$#" Size Avail 78G 23G 55G 3.9G 1.6G
    else
        set -- "$#" 1K-blocks Available 81106868 23417720 57672764 3997564 1599028
    fi
    # shellcheck disable=SC2059
    {
        printf "$format" Filesystem Type "$2" Used "$3" Use% 'Mounted on' /dev/root ext4 "$4" "$5" "$6" 29% /
        (($1)) || printf "$format" tmpfs tmpfs "$7" 0 "$7" 0% /dev/shm tmpfs tmpfs "$8" 0 "$8" 0% /run
    }
}

free() { # hkmg human=h
    local sizes=(7995132 1788392 2310288 1204 3896452 5958868) zero=0 i
    for i in "${!sizes[@]}"; do
        sizes[i]=$((sizes[i] >> (opt_g ? 20 : opt_m ? 10 : 0)))
    done
    [[ $opt_h ]] && sizes=(7.6Gi 1.7Gi 2.2Gi 1.2Mi 3.7Gi 5.7Gi) zero=0B
    printf '%-8s %11s %11s %11s %11s %11s %11s\n' '' total used free shared buff/cache available Mem: "${sizes[@]}"
    printf '%-8s %11s %11s %11s\n' Swap: $zero $zero $zero
}

mount() { # lo:t:
    (($#)) && _fail 32 "mount: ${*: -1}: permission denied."
    awk '{ print $1, "on", $2, "type", $3, "(" $4 ")" }' /proc/mounts
}

lsblk() { # -
    echo "NAME        MAJ:MIN RM SIZE RO TYPE MOUNTPOINTS
nvme0n1     259:0    0  80G  0 disk
\`-nvme0n1p1 259:1    0  80G  0 part /"
}

lscpu() { # -
    printf '%-22s %s\n' Architecture: x86_64 'CPU(s):' 2 'Vendor ID:' GenuineIntel \
        'Model name:' 'Intel(R) Xeon(R) Platinum 8259CL CPU @ 2.50GHz' 'Hypervisor vendor:' KVM
}

nproc() { # - all=a
    echo 2
}

arch() { # -
    echo x86_64
}

sync() { # -
    :
}

clear() { # -
    printf '\033[H\033[2J'
}

tty() { # -
    [[ -t 0 ]] || { echo 'not a tty' && exit 1; }
    echo /dev/pts/0
}

uptime() { # ps
    if [[ $opt_p ]]; then
        echo "up $uptime_days days"
    elif [[ $opt_s ]]; then
        date -d "$booted" '+%F %T'
    else
        _uptime
    fi
}

who() { # -
    printf '%-8s pts/0        %s (%s)\n' "${SUDO_USER:-$me}" "$(date -d "$started" '+%F %R')" "$address"
}

w() { # -
    _uptime
    printf '%-8s %-8s %-16s %-8s %-6s %s\n' USER TTY FROM LOGIN@ IDLE WHAT \
        "${SUDO_USER:-$me}" pts/0 "$address" "$(date -d "$started" +%R)" 0.00s w
}

last() { # 0123456789an:
    printf '%-8.8s %-12s %-16.16s %s %s\n' \
        "${SUDO_USER:-$me}" pts/0 "$address" "$(date -d "$started" '+%a %b %e %R')" '  still logged in' \
        "$admin" pts/0 "$subnet.8" "$(date -d '3 days ago' '+%a %b %e') 09:14" '- 09:52  (00:38)' \
        reboot 'system boot' "$kernel" "$(date -d "$booted" '+%a %b %e %R')" '  still running'
}

dmesg() {
    _fail 1 'dmesg: read kernel buffer failed: Operation not permitted'
}

getent() { # -
    case $1 in
    passwd | group | shadow) grep "^${2:+$2:}" "/etc/$1" || exit 2 ;;
    hosts) grep -wF -e "${2:-.}" /etc/hosts || exit 2 ;;
    *) _fail 1 "Unknown database: $1" ;;
    esac
}

crontab() { # lru:
    local file=/var/spool/cron/crontabs/${opt_u:-$me}
    [[ $opt_l$opt_r && ! -e $file ]] && _fail 1 "no crontab for ${opt_u:-$me}"
    if [[ $opt_l ]]; then
        cat "$file"
    elif [[ $opt_r ]]; then
        rm "$file"
    else
        lines=$(cat "${1:--}") && echo "$lines" >"$file"
    fi
}

systemctl() { # at:ql type=t: state=S: no-pager=P all=a now=N quiet=q
    local unit=${2%.service} found
    found=$(awk -v unit="$unit" '$3 == unit { print $2, "(" $4 ")"; exit }' <<<"$services")
    case ${1:-list-units} in
    list-units)
        echo '  UNIT                     LOAD   ACTIVE SUB'
        awk '!seen[$3]++ { printf "  %-24s loaded active running\n", $3 ".service" }' <<<"$services"
        ;;
    is-active) [[ $found ]] && echo active || ! echo inactive || exit 3 ;;
    status)
        [[ $found ]] || _fail 4 "Unit $unit.service could not be found."
        echo "* $unit.service
     Loaded: loaded (/lib/systemd/system/$unit.service; enabled)
     Active: active (running) since $(date -d "$booted" '+%a %F %T UTC')
   Main PID: $found"
        ;;
    start | stop | restart | reload | enable | disable | daemon-reload)
        [[ $me == root ]] || _fail 1 "Failed to $1 $unit.service: Interactive authentication required."
        [[ $found || ! $unit || -e /etc/systemd/system/$unit.service ]] ||
            _fail 5 "Failed to $1 $unit.service: Unit $unit.service not found."
        ;;
    *) _fail 1 "Unknown command verb $1." ;;
    esac
}

journalctl() { # befxn:u: no-pager=P since=S: unit=u: lines=n:
    tail -n "${opt_n:-1000}" /var/log/syslog
}

expr() {
    local result
    [[ $* =~ ^-?[0-9]+(\ [-+*/%\<\>]\ -?[0-9]+)*$ ]] || _fail 2 'expr: syntax error'
    echo $((result = $*))
    ((result))
}

apt-get() { # yq no-install-recommends=N yes=y installed=I
    [[ $me == root ]] ||
        _fail 100 'E: Could not open lock file /var/lib/dpkg/lock-frontend - open (13: Permission denied)'
    echo 'Reading package lists...'
    [[ $1 == install ]] && _fail 100 "E: Unable to locate package $2"
    _fail 100 "E: Failed to fetch http://mirror.$domain/  Could not connect (113: No route to host)"
}

apt() {
    apt-get "$@"
}

curl() { # 46fgiIkLNOqsSvA:b:c:d:e:F:H:m:o:T:u:w:x:X: silent=s show-error=S fail=f location=L insecure=k head=I verbose=v header=H: data=d: data-binary=d: data-raw=d: json=d: request=X: output=o: user=u: max-time=m: connect-timeout=m: retry=m: write-out=w: upload-file=T: form=F: noproxy=x: version=V
    [[ $opt_V ]] && exec echo 'curl 7.88.1 (x86_64-pc-linux-gnu) libcurl/7.88.1 OpenSSL/3.0.13'
    (($#)) || _fail 2 "curl: try 'curl --help' or 'curl --manual' for more information"
    _target "$1" 80
    opt_w=${opt_w//'%{http_code}'/000}
    printf %b "$opt_w"
    [[ $opt_s && ! $opt_S ]] && exit 7
    _fail 7 "curl: (7) Failed to connect to $host port $port after 3 ms: $why"
}

wget() { # cqSO:P:T:t: quiet=q spider=S timeout=T: tries=t: header=H: post-data=d: post-file=d: no-check-certificate=k
    (($#)) || _fail 1 'wget: missing URL'
    _target "$1" 80
    [[ $opt_q ]] && exit 4
    _fail 4 "--$(date '+%F %T')--  $1
Connecting to $host:$port... failed: $why."
}

ssh() { # +46AfnNqtTvCi:l:o:p:D:F:J:L:R:W:
    (($#)) || _fail 255 'usage: ssh [options] destination [command [argument ...]]'
    _target "$1" "${opt_p:-22}"
    _fail 255 "ssh: connect to host $host port $port: $why"
}

nc() { # 46nuvzNw:q:
    (($# == 2)) || _fail 1 'usage: nc [-46Nnuvz] [-w timeout] destination port'
    _target "$1" "$2"
    [[ $opt_v ]] || exit 1
    _fail 1 "nc: connect to $host port $port (tcp) failed: $why"
}

ping() { # 46nqc:i:s:w:W:
    (($#)) || _fail 2 'ping: usage error: Destination address required'
    _fail 2 'ping: connect: No route to host'
}

psql() { # AltqwXc:d:f:h:p:U:v: host=h: port=p: username=U: dbname=d: command=c:
    [[ $1 == *://* ]] && opt_h=$1
    [[ $opt_h ]] || _fail 2 "psql: error: connection to server on socket \"/var/run/postgresql/.s.PGSQL.5432\" failed: fe_sendauth: no password supplied"
    _target "$opt_h" "${opt_p:-5432}"
    _fail 2 "psql: error: connection to server at \"$host\", port $port failed: $why"
}

mysql() { # BNsp::e:h:u:D:P: host=h: user=u: password=p:: execute=e:
    [[ $opt_h ]] || _fail 1 "ERROR 1698 (28000): Access denied for user '${opt_u:-$me}'@'localhost'"
    _fail 1 "ERROR 2003 (HY000): Can't connect to MySQL server on '$opt_h:${opt_P:-3306}' (113)"
}

redis-cli() { # +a:h:n:p:u:
    _target "${opt_u:-${opt_h:-127.0.0.1}}" "${opt_p:-6379}"
    _fail 1 "Could not connect to Redis at $host:$port: $why"
}
