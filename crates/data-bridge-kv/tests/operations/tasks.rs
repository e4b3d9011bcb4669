use crate::support::*;
use data_bridge_kv::{AsyncStore, Layout, Options};

#[tokio::test]
async fn tasks_can_back_up_compact_verify_and_repair() -> Outcome {
    let dir = tempfile::tempdir()?;
    let (path, copy) = (dir.path().join("store"), dir.path().join("copy"));
    let store = AsyncStore::open(Options::new().layout(Layout::FilePerTenant), &path).await?;
    store.family("f").await?.set("a", "b").await?;
    store.compact().await?;
    assert_eq!(store.verify().await?.damage, []);
    store.backup(&copy).await?;
    store.close().await?;

    std::fs::remove_file(copy.join("STORE"))?;
    assert_eq!(AsyncStore::repair(Options::new(), &copy).await?.damage.len(), 1);
    let restored = AsyncStore::open(Options::new().layout(Layout::FilePerTenant), &copy).await?;
    assert_eq!(restored.family("f").await?.get("a").await?.unwrap(), "b");
    Ok(restored.close().await?)
}
