# shellcheck shell=sh
# Where the development tools live. The cache folder is the one that Go's os.UserCacheDir names.
case $(uname) in
Darwin) cache=$HOME/Library/Caches/millrace ;;
*) cache=${XDG_CACHE_HOME:-$HOME/.cache}/millrace ;;
esac
PATH=$cache/bin:$PATH:/usr/sbin
