"""Every command line here is only text. None is ever run."""

import random

import pytest

from sayso.policy import shell
from sayso.policy.paths import Files


def parse(line, allowed=(), cwd="/repo"):
    return shell.parse(line, Files("/repo", cwd, "/home/ann"), allowed=allowed)


def lines(text):
    return [line.replace("⏎", "\n") for line in text.strip().split("\n")]


READS = lines(r"""
git status --short && git diff --stat HEAD~2..HEAD -- src | head -20
git -C src --no-pager log --oneline -5 --format='%h %s' @{u}..HEAD
git branch -avv; git tag -l 'v*'; git stash list; git remote -v; git config user.name
cd /repo/src && ls -la .. 2>/dev/null || true
cd src; cat a.py
cat ./*.py src/{a,b}.py "my file" it\'s 2>&1
grep -rniE "a|b$" --include=*.py . | sort -u | uniq -c | cut -d: -f1
grep -e -x -A3 /repo/a; grep /etc/passwd notes; grep "end$\|x" a
rg -n 'def \w+' -g '!tests' -tpy
sed -n '1,20p;/^class [A-Z]/,/^$/{s/a/b/g;p}' a.py
awk -F: 'NR>=3 && /a|b/ {printf "%s > %s\n", $1, $2} NR>9 {exit}' a
jq -r '.env | keys[]' package.json
find . -type f \( -name '*.py' -o -name '*.md' \) -not -path './.git/*' -mtime -2
find src -name '*.py' -exec grep -l main {} +
find src -name '*.py' | grep -v test | head -5 | xargs wc -l
wc -l $(find src -name '*.py')
for f in a.py src/*.py; do echo "== $f"; head -3 "$f"; done
f=src/a.py; [ -f "$f" ] && cat $f
if test -d src; then ls src; else echo none >&2; fi
echo "$(wc -l < a) lines in $(pwd)" $? $HOME
git apply --check a.patch; du -sh ./.[!.]*
diff <(sort a) <(sort b)
LC_ALL=C timeout 5 env NO_COLOR=1 /usr/bin/sort a
bash -lc 'cd src && ls'
set -euo pipefail⏎ls \⏎  -l # rm -rf x
cat <<'END' | wc -l⏎$(rm x)⏎END
python3 --version; command -v node; date +%F; printf '%s\n' a
wc -l *.py; grep -n a *.py; for f in *.md; do head -3 "$f"; done
ps aux --sort=-%mem | head; ps -ef; ps -o pid,etime -p 7; pgrep -fl node; ss -tlnp
tar -tzf a.tgz; tar tvf a.tar; gzip -dc a.gz; zgrep -n a a.gz; nm -C a.out
for f in src/*.py; do echo "${f##*/}"; done; for n in {1..3}; do head -n $n a; done
gofmt -l .; go env GOPATH; yq '.services[0].image | keys' a.yml; tail -f log
ls -l .env; test -f .env; git check-ignore .env; cat .env.example; grep .env .gitignore
""")

ASKS = lines(r"""
rm -rf x
./ls
/tmp/ls
ls > out
ls >> out
ls &> out
ls >& out
ls >| out
ls <> out
ls 1<a >/dev/stdout
ls &>/dev/null rm x
ls {PATH}>/dev/null
> out
cat < /etc/passwd
cat < /dev/tcp/example.com/80
cat /etc/passwd
cat /repository/a
cat ../a
cat src/../../a
cat ~/.ssh/id_rsa
cat ~root/a
cat $HOME/a
cat "$FILE"
cat .*/a
cat .[.]/a
cat src/*/../../../a
cat {a,/etc/passwd}
cat {/,}etc/{passwd,{a,b}}
cat .{.,}/a
cat $'\x2fetc/passwd'
cat =ls
cat $(echo /etc/passwd)
echo /etc/*
echo $(echo '/etc/*')
x='/etc/*'; echo $x
echo $SAYSO_TOKEN
echo ${x:=1}
echo $((x))
env
printenv
set
cd
cd -
cd .. && ls
cd src; cat ../a
cd src || cat ../a
cd src | cat ../a
(cd src) && cat ../a
! cd src && cat ../a
cd src && cd .. && cat ../a
command cd src
for d in a b; do cat ../repo/a; cd src; cd ..; cd ..; done
f=a; true && f=/etc/passwd; cat $f
false && f=a; cat $f
f=a cat $f
f='a -o b'; sort $f
f=-o; sort $f a
for f in a /etc/passwd; do cat "$f"; done
PATH=. ls
path=.; ls
for PATH in .; do ls; done
env LD_PRELOAD=a.so ls
GIT_EXTERNAL_DIFF=x git diff
PAGER=x git log
env -S 'rm x'
ls() { true; }
sort -o a b
sort -ro a b
sort b -oa
sort --out=a b
sort --compress-program=x b
sort *
rg a *
for f in *; do sort "$f"; done
cat .env
cat config/.env.local
cat .env*
grep KEY < prod.env
head certs/*.key
git show HEAD:.env
find . -name '*.pem' -exec cat {} +
find docs -name check-out.md | x=$(head -c 10) xargs sort
find docs -name check-out.md | xargs sort <(head -c 10)
git rev-list -L --output=a HEAD
git log -S --source -S --output=a
a='b[$(rm x)]'; exit 1,a
sh -c 'echo $0' '/etc/*'
f=a/etc/passwd; cat "${f#a}"
echo "${TOKEN:-a}"
echo ${LANG:-/etc/*}
uniq a{1..2}
ps eww
ps -e x
ps e -f
ps -ef -o args
ps -o environ
ss -K
tar -xf a.tar
tar xf a.tar
tar -f a.tar
tar -tf host:a.tar
tar tf host:a.tar
tar tf /tmp/a.tar
tar tIf x a.tar
tar If x a.tar -t
tar -tf a.tar --to-command=x
gzip a
gzip -d a.gz
gzip a -c
gofmt -l -w .
go env -w GOPATH=a
yq -i .a a.yml
yq 'load("/etc/passwd")' a.yml
yq '.a | env' a.yml
uniq a b
uniq src/*
uniq a -c
xxd a b
tree -o a
tree -Io x a
sed -i s/a/b/ a
sed -ni p a
sed p a -i
sed --in-pl p a
sed 'w out' a
sed -n '1p;w out' a
sed 's/a/b/w out' a
sed 's/a/b/e' a
sed 's/[/]/p;/w out/' a
sed '1e rm x' a
sed 'r /etc/passwd' a
sed -e p -e 'W out' a
sed -f script a
sed -e p /etc/passwd
awk 'BEGIN {system("rm x")}'
awk '{print > "out"}' a
awk '{print ";" > "out"}' a
awk '{print /;/ > "out"}' a
awk '{print | "sh"}' a
awk 'BEGIN {"id" | getline}'
awk 'BEGIN {ARGV[1]="/etc/passwd"; ARGC=2} 1'
awk -f script a
awk -i inplace 1 a
jq -n env
jq -n '$ENV.TOKEN'
jq --rawfile a /etc/passwd -n .
find . -delete
find . -fprint out
find . -exec rm {} \;
find . -exec ls {} \; -delete
find . -execdir ls \;
find . -exec sh -c 'cat {}' \;
find . -exec uniq {} +
find -L .
find . ! -path $CUDA_HOME -type -delete
find . ! -path $(find . -name none) -type -delete
find 'a /etc/passwd b' | xargs cat
find a |& xargs cat
git -C src ls-files | xargs cat
git apply a.patch
git apply --check --apply a.patch
git format-patch -1
git clean -d
x="/etc/*$?"; echo $x
find / -name a
find . -printf '/etc/passwd\n' | xargs cat
find . | grep -r x | xargs cat
echo /etc/passwd | xargs cat
cat list | xargs -I{} cat {}
grep -f /etc/passwd a
grep -e a /etc/passwd
grep /etc/passwd -e a
grep -m * /etc/passwd
grep -r a /
rg --pre x a
rg --pre=x a
rg -z a
rg --files /etc
fd -x rm
wc --files0-from=list
file -C
date -s now
date 010100002030
hostname other
printf -v PATH .
printf %n PATH
test -v 'a[$(rm x)]'
[[ 'a[$(rm x)]' -eq 1 ]]
[[ a || echo -eq 'a[$(rm x)]' ]]
git push
git -c core.pager=x log
git -C /tmp status
git -C src diff ../../a b
git --git-dir=/tmp/a log
git --exec-path=. status
git diff --output=a
git log --outp=a
git diff --ext-diff
git diff /etc/passwd /dev/null
git grep -Ox a
git branch new
git branch -D old
git branch -v new
git tag v1
git stash
git stash drop
git stash list -- --output=a
git remote add a b
git remote show origin
git reflog expire --all
git config user.name ann
git config edit
git symbolic-ref HEAD refs/heads/a
python
python a.py --version
python -c 'print(1)'
npm test
make
bash a.sh
cat a | sh
sudo ls
eval ls
ls⏎\rm x
cat <<END⏎`rm x`⏎END
cat <<END⏎EN\⏎D⏎rm x⏎END
echo "$\⏎(rm x)"
echo `echo \`rm x\``
echo a#; rm x
echo $'\'; rm x; \''
""")


@pytest.mark.parametrize("line", READS)
def test_a_command_that_only_reads_passes(line):
    found = parse(line)
    assert (found.problem, [one.doubt for one in found.commands if one.doubt]) == (None, [])
    assert found.reads


def test_no_other_command_passes():
    assert [line for line in ASKS if parse(line).reads] == []


def test_each_command_is_listed_with_its_text_kind_and_doubt():
    line = "git status && CI=1 timeout 9 npm run build -- -x 2>log | git -C src push origin"
    assert [(c.program, c.kind, c.text, c.doubt) for c in parse(line).commands] == [
        ("git", "git status", "git status", None),
        ("timeout", "timeout", "CI=1 timeout 9 npm run build -- -x 2>log", "it writes to `log`"),
        (
            "npm",
            "npm run build",
            "CI=1 timeout 9 npm run build -- -x 2>log",
            "`npm run build` is not known to only read",
        ),
        ("git", "git push", "git -C src push origin", "`git push` is not known to only read"),
    ]
    (command,) = parse("""/bin/r\\m -f 'a b' "c"{1,2} 2>&1""").commands
    assert (command.program, command.arguments) == ("rm", ("-f", "a b", "c1", "c2"))
    assert command.redirections == (("2>&", "1"),)


@pytest.mark.parametrize("line", ["$X a", 'eval "$x"', "env -u A rm x", "time A=1 rm x", "r? x"])
def test_a_command_that_cannot_be_picked_out_is_marked(line):
    assert any(command.hides for command in parse(line).commands)


def test_a_command_outside_the_project_passes_only_after_a_cd():
    assert not parse("ls", cwd="/tmp").reads
    assert parse("cd /repo && ls", cwd="/tmp").reads


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ("npm test", True),
        ("cd web && CI=1 timeout 60 npm test 2>&1 | tail", True),
        ("pytest -q tests/test_a.py::test_b -k 'a or b'", True),
        ("npm test --script-shell=x", False),
        ("npm test && rm x", False),
        ("npm test > out", False),
        ("./npm test", False),
        ("NODE_OPTIONS=x npm test", False),
        ("cd /tmp && npm test", False),
        ("pytest /tmp/a.py", False),
        ("pytest --basetemp=/home", False),
        ("pytest -qc/tmp/a.ini", False),
        ("pytest $(rm x)", False),
    ],
)
def test_allowed_commands_stay_inside_the_project(line, passes):
    assert parse(line, ["npm test", "pytest *"]).reads is passes


def quoted(line):
    return "'" + line.replace("'", "'\\''") + "'"


CONSTRUCTS = lines(r"""
ls; §
ls && §
ls || §
§⏎ls
ls | §
ls |& §
ls & §
ls # a⏎§
( § )
{ §⏎}
{ §⏎} 2>/dev/null
true && ! { §⏎}
echo $( § )
echo "a $( § ) b"
echo ${HOME:-$( § )}
echo $(( $( § ) ))
x=$( § )
x=$( § ) ls
cat <( § )
ls > >( § )
cat < "$( § )"
cat <<< "$( § )"
cat <<END¤⏎$( § )⏎END¤⏎true
cat <<-END¤ | wc⏎a $( § )⏎	END¤⏎true
cat <<'END¤'⏎a⏎END¤⏎§
[ -n "$( § )" ]
[[ -n "$( § )" ]]
if §⏎then ls; fi
if ls; then §⏎fi
if ls; then ls; elif §⏎then ls; fi
if ls; then ls; else §⏎fi
while §⏎do ls; done
until ls; do §⏎done
for x in a b; do §⏎done
for x in "$( § )"; do ls; done
case a in a|b) §⏎;; esac
case "$( § )" in *) ls;; esac
f() { §⏎}
function f { §⏎}
bash -c ¶
sh -ec ¶
eval ¶
env LC_ALL=C sh -c ¶
timeout 5 nice -n 1 sh -c ¶
time command sh -c ¶
sudo -u ann sh -c ¶
ls | xargs sh -c ¶
find . -exec sh -c ¶ \;
echo `sh -c ¶`
""")


def nested(line, constructs):
    for level, construct in enumerate(constructs):
        inner = quoted(line) if "¶" in construct else line
        line = construct.replace("¤", str(level)).replace("¶", "§").replace("§", inner)
    return line


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_a_command_is_found_in_every_construct(construct):
    found = parse(nested("rm -rf x", [construct]))
    assert ("rm", ("-rf", "x")) in [(one.program, one.arguments) for one in found.commands]


def test_an_unsafe_command_never_passes_however_it_is_nested():
    chance, harmless = random.Random(15), 0
    for _ in range(400):
        constructs = chance.choices(CONSTRUCTS, k=chance.randint(1, 4))
        line = nested(chance.choice(ASKS), constructs)
        assert not parse(line).reads, line
        found = parse(nested("rm x", constructs))
        assert found.problem or any(one.program == "rm" or one.hides for one in found.commands)
        harmless += parse(nested("ls", constructs)).reads
    # The constructs themselves are not what is refused.
    assert harmless > 150


def test_any_text_gets_an_answer():
    chance = random.Random(15)
    pieces = [
        *"'\"`$(){}[]<>|&;\\\n#*~=!, ",
        "<<E",
        "E",
        "ls",
        "cd",
        "case",
        "for",
        "in",
        "do",
        "é",
    ]
    for _ in range(2000):
        found = parse("".join(chance.choices(pieces, k=chance.randint(1, 12))))
        assert not (found.problem and found.commands)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo 'a", "an open quote"),
        ("ls &&", "no command where one is needed at character 6"),
        ("if ls; then ls", "no `fi`"),
        ("cat <<END\na", "a here-document with no clear end"),
        ("ls\0", "a NUL"),
        ("ls " * 40_000, "longer than the limit of 100,000 characters"),
        ("ls;" * 20_000, "too many parts"),
        ("echo " + "$(" * 5000, "levels of nesting"),
        ("( " * 5000, "more than 30 levels of nesting"),
        ("env " * 5000 + "ls", "too many"),
        ("while ls; do cd a; done", "too many ways to run"),
    ],
    ids=range(11),
)
def test_a_line_that_cannot_be_read_names_the_cause(line, cause):
    found = parse(line)
    assert not found.reads
    assert cause in found.problem
